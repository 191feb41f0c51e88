"""The one boundary: whatever users pass becomes checked columns in native memory here.

Each container is converted by the library that owns it. Masks, names, indexes, time zones and the
order of categories survive, and no kernel sees memory that has not come this way.
"""
