"""Row sources and their Gram matrix.

A `Rows` hands chunks to the kernels in `native`, on the threads of `threads`. One pass over it
gives a `Summary`, the Gram matrix of [A b] in double-double; summaries merge by addition. Further
passes give the gradients that refinement needs. Nothing here solves anything.
"""
