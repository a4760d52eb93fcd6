project(
  'cudnnxx',
  'cpp',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>=1.0',
  default_options: ['cpp_std=c++20', 'warning_level=2', 'optimization=2', 'debug=false', 'pkgconfig.relocatable=true'],
)

cpp = meson.get_compiler('cpp')
fs = import('fs')

# Option structs are made for designated initialisers that leave most fields out.
add_project_arguments('-Wno-missing-field-initializers', '-Wnon-virtual-dtor', language: 'cpp')
add_project_arguments(cpp.get_supported_arguments('-Wshadow=local'), language: 'cpp')

if cpp.get_id() == 'clang' and cpp.get_define('_GLIBCXX_RELEASE', prefix: '#include <version>') == '12'
  # Its std::stable_sort calls a function that it has deprecated itself.
  add_project_arguments('-Wno-deprecated-declarations', language: 'cpp')
endif

with_autograd = get_option('autograd').allowed()
with_programs = get_option('programs') and not meson.is_subproject()

fmt_dep = dependency('fmt', version: '>=9')
if cpp.get_id() == 'gcc' and cpp.version().version_compare('>=13') and fmt_dep.version().version_compare('<10')
  # False alarms in fmt 9's formatting of floats.
  add_project_arguments('-Wno-array-bounds', '-Wno-stringop-overflow', language: 'cpp')
endif
threads_dep = dependency('threads')
# For nvcc and for the tests that call the compiler themselves.
if fmt_dep.type_name() == 'internal'
  fmt_include = subproject('fmt').get_variable('fmt_include_path')
else
  fmt_include = fmt_dep.get_variable('includedir', default_value: '/usr/include')
endif

# cudnnxx alone needs no other library: without these it leaves out the benchmarks or the tests.
optional_alone = {'required': with_autograd, 'include_type': 'system'}
if with_autograd or with_programs
  json_dep = dependency('nlohmann_json', kwargs: optional_alone)
endif
with_bench = false
with_tests = false
if with_programs
  cli11_dep = dependency('CLI11', kwargs: optional_alone)
  with_bench = cli11_dep.found() and json_dep.found()
  if with_bench and get_option('tests')
    catch2_dep = dependency('catch2', kwargs: optional_alone)
    with_tests = catch2_dep.found()
  endif
endif

if with_autograd
  zlib_dep = dependency('zlib')
  # Versions 6 and later are the original libjpeg's, which cannot decode part of a picture.
  jpeg_dep = dependency('libjpeg', version: ['>=2', '<6'], required: get_option('jpeg'), include_type: 'system')
  png_dep = dependency('libpng', version: '>=1.6.32', required: get_option('png'), include_type: 'system')
  icu_dep = dependency('icu-i18n', required: with_programs ? get_option('icu') : false, include_type: 'system')
  if icu_dep.found()
    icu_dep = declare_dependency(dependencies: [icu_dep, dependency('icu-uc', include_type: 'system')])
  endif
  openblas_dep = dependency('openblas', include_type: 'system')
  openmp_dep = dependency('openmp')
endif

python = find_program('python3')
batcher = [python, files('toolchain/batch.py'), '@OUTPUT@']
folder_batcher = [batcher, '--depfile', '@DEPFILE@']
folder_lister = [python, files('toolchain/batch.py'), '-']
with_batches = get_option('batches')

subdir('toolchain')

# What is installed finds the rest of the project wherever the prefix is moved to, and CUDA where it was at build time.
prefix = get_option('prefix')
libdir = prefix / get_option('libdir')
relative_path = [python, '-c', 'import os, sys; print(os.path.relpath(*sys.argv[1:]), end="")']
bindir_to_libdir = run_command(relative_path, libdir, prefix / get_option('bindir'), check: true).stdout()
installed_program = {'install': true, 'install_rpath': ':'.join('$ORIGIN' / bindir_to_libdir, cuda_rpath)}
# Releases keep programs compiling, but not their binaries loading, so the minor version is part of the name.
soversion = '@0@.@1@'.format(meson.project_version().split('.')[0], meson.project_version().split('.')[1])
installed_library = {
  'install': true,
  'install_rpath': ':'.join('$ORIGIN', cuda_rpath),
  'version': meson.project_version(),
  'soversion': soversion,
  # Calls within a library then cost what they do in a static one.
  'link_args': '-Wl,-Bsymbolic-functions',
}
add_project_arguments(cpp.get_supported_arguments('-fno-semantic-interposition'), language: 'cpp')

if with_cuda
  subdir('cudnnxx')
endif
if with_autograd
  if with_cuda
    subdir('kernels')
  endif
  subdir('autograd')
endif
subdir('toolchain/package')
if with_cuda and with_bench
  subdir('bench')
endif
if with_tests
  subdir('tests')
endif

summary({'cudnnxx and the GPU engine': with_cuda, 'autograd': with_autograd, 'tests': with_tests}, bool_yn: true)
if with_autograd
  summary({'JPEG files': jpeg_dep.found(), 'PNG files': png_dep.found(), 'tokenizers': icu_dep.found()}, bool_yn: true)
endif
