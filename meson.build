project(
  'lsqcore', 'c', 'cython',
  license: 'BSD-3-Clause',
  meson_version: '>= 1.3',
  default_options: ['buildtype=release', 'c_std=gnu11'],
)

py = import('python').find_installation(pure: false)
cc = meson.get_compiler('c')

numpy_include = run_command(
  py, '-c', 'import numpy; print(numpy.get_include())', check: true,
).stdout().strip()

# Named outright: the `cython` on the PATH may belong to another Python, with another SciPy.
scipy_include = run_command(
  py, '-c', 'import scipy, pathlib; print(pathlib.Path(scipy.__file__).parents[1])', check: true,
).stdout().strip()

has_blas_int = import('fs').read(scipy_include / 'scipy/linalg/cython_lapack.pxd').contains('blas_int')
configure_file(
  input: 'vendor/lapack_int.pxd.in',
  output: 'lapack_int.pxd',
  configuration: {
    'DECLARATION': has_blas_int ? 'from scipy.linalg.cython_lapack cimport blas_int' : 'ctypedef int blas_int',
  },
)

checked = get_option('bounds_checks') ? 'True' : 'False'
cython_args = [
  '-3', '-I', meson.current_source_dir() / 'vendor', '-I', meson.current_build_dir(), '-I', scipy_include,
  '-X', 'boundscheck=' + checked, '-X', 'initializedcheck=' + checked,
  '-X', 'wraparound=False', '-X', 'cdivision=True', '-X', 'cpow=True', '-X', 'auto_pickle=False',
]

# A contracted a*b + c would break the error-free transformations.
c_args = [
  '-ffp-contract=off', '-fno-math-errno', '-fno-strict-aliasing',
  '-DNPY_NO_DEPRECATED_API=NPY_1_7_API_VERSION', '-I' + numpy_include,
] + cc.get_supported_arguments(
  '-Wno-discarded-qualifiers', '-Wno-incompatible-pointer-types-discards-qualifiers', '-Wno-psabi',
  '-Wno-unused-function',
)
# The kernels are one large unit, in which GCC would otherwise stop inlining the smallest helpers.
c_args += cc.get_supported_arguments('--param=inline-unit-growth=80')

modules = {'cpu': ['cpu', []], 'drivers': ['drivers', []], 'baseline': ['kernels', []]}
if host_machine.cpu_family() == 'x86_64'
  modules += {
    'avx2': ['kernels', ['-mavx2', '-mfma']],
    'avx512': ['kernels', ['-mavx512f', '-mavx512dq', '-mavx512vl', '-mfma']],
  }
endif

# The extensions are a top-level package of their own, so that they are found even where the source
# folder lsqcore/ shadows the installed one.
foreach name, module : modules
  py.extension_module(
    name, 'src' / module[0] + '.pyx',
    cython_args: cython_args + ['--module-name', '_lsqcore.' + name],
    c_args: c_args + module[1],
    include_directories: 'vendor',
    subdir: '_lsqcore',
    install: true,
  )
endforeach

foreach package : ['lsqcore', 'src/_lsqcore']
  install_subdir(package, install_dir: py.get_install_dir(), install_tag: 'python-runtime')
endforeach
