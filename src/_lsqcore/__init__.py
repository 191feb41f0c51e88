"""The compiled part of lsqcore. Private: import `lsqcore` instead."""
