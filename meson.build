project(
  'cudnnxx',
  'cpp',
  version: '0.1.0',
  meson_version: '>=1.0',
  default_options: ['cpp_std=c++20', 'warning_level=2', 'optimization=2', 'debug=false', 'default_library=static'],
)

cpp = meson.get_compiler('cpp')
fs = import('fs')
pkgconfig = import('pkgconfig')

# Option structs are made for designated initialisers that leave most fields out.
add_project_arguments('-Wno-missing-field-initializers', '-Wshadow=local', '-Wnon-virtual-dtor', language: 'cpp')

with_autograd = get_option('autograd')
with_programs = get_option('programs') and not meson.is_subproject()
with_tests = get_option('tests') and with_programs

fmt_dep = dependency('fmt', version: '>=9')
threads_dep = dependency('threads')
if with_programs
  cli11_dep = dependency('CLI11', include_type: 'system')
endif
if with_autograd or with_programs
  json_dep = dependency('nlohmann_json', include_type: 'system')
endif
if with_autograd
  zlib_dep = dependency('zlib')
  # Versions 6 and later are the original libjpeg's, which cannot decode part of a picture.
  jpeg_dep = dependency('libjpeg', version: ['>=2', '<6'], required: get_option('jpeg'), include_type: 'system')
  png_dep = dependency('libpng', version: '>=1.6.32', required: get_option('png'), include_type: 'system')
  openblas_dep = dependency('openblas', include_type: 'system')
  openmp_dep = dependency('openmp')
endif

python = find_program('python3')
batcher = [python, files('toolchain/batch.py'), '@OUTPUT@']
with_batches = get_option('batches')

subdir('toolchain')

if with_cuda
  subdir('cudnnxx')
endif
if with_autograd
  if with_cuda
    subdir('kernels')
  endif
  subdir('autograd')
endif
if with_cuda and with_programs
  subdir('bench')
endif
if with_tests
  subdir('tests')
endif

summary({'cudnnxx and the GPU engine': with_cuda, 'autograd': with_autograd, 'tests': with_tests}, bool_yn: true)
if with_autograd
  summary({'JPEG files': jpeg_dep.found(), 'PNG files': png_dep.found()}, bool_yn: true)
endif
