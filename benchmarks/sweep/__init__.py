"""Race every public call on random problems against the usual call, and print the worst first.

    python -m benchmarks.sweep                             a draw of 400 cases
    python -m benchmarks.sweep --only nnls,pinv --cases 40
    python -m benchmarks.sweep --only nnls:3 --profile     one case again, by its printed name
    python -m benchmarks.sweep --log draw.jsonl --seconds 20   a slice; repeat it to go on

A job is one use of one public call, and the jobs take equal turns. Sizes are log-uniform, and are
drawn again until the peer's work is below --work flops. Half of the matrices have structure. Each
case draws a thread count, which applies to both sides. A case depends only on its name, --seed and
--work. Set LSQCORE_KERNELS for another instruction set.

Where the peer takes the same arguments, it gets the same objects. Otherwise it also does what its
user would have to do first, such as weighting the rows. A case in which lsqcore raises has the
ratio 0. One in which the peer raises has none, and is listed.
"""
