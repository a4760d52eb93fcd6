# Finds the CUDA Toolkit and cuDNN. Defines with_cuda and, if that is true, cudart_dep and cudnn_dep; for autograd also
# cublaslt_dep and the generator nvcc. Meson's own CUDA language is not used: in Meson 1.0 it knows neither
# C++20 nor CUDA 13.

with_cuda = false
cuda_rpath = []
# Naming a folder asks for CUDA too, and without autograd there would be nothing left to build.
cuda_required = get_option('cuda').enabled() or get_option('toolkit_root') + get_option('cudnn_root') != '' or not with_autograd
if get_option('cuda').disabled()
  assert(with_autograd, '-Dcuda=disabled with -Dautograd=disabled leaves nothing to build')
  subdir_done()
endif

nvcc_candidates = get_option('toolkit_root') == '' ? ['nvcc', '/usr/local/cuda/bin/nvcc'] : [get_option('toolkit_root') / 'bin/nvcc']
nvcc_program = find_program(nvcc_candidates, required: false)
located = run_command(
  python, files('locate.py'),
  '--cuda-root', get_option('toolkit_root'),
  '--cudnn-root', get_option('cudnn_root'),
  '--nvcc', nvcc_program.found() ? nvcc_program.full_path() : '',
  # cudnnxx alone takes CUDA 12 too.
  with_autograd ? ['--oldest-cuda', '13'] : [],
  check: false,
)
missing = located.returncode() == 0 ? '' : (located.stdout() + located.stderr()).strip()
if missing == '' and with_autograd and not nvcc_program.found()
  missing = 'nvcc was not found, and autograd\'s GPU kernels need it. cudnnxx alone does not: set -Dautograd=disabled.'
endif
if missing != ''
  if cuda_required
    error(missing)
  endif
  message(missing)
  subdir_done()
endif
with_cuda = true

cuda = {}
foreach line : located.stdout().strip().split('\n')
  name = line.split('=')[0]
  cuda += {name: line.replace(name + '=', '')}
endforeach
cuda_include_args = []
foreach folder : cuda['include_folders'] == '' ? [] : cuda['include_folders'].split(':')
  cuda_include_args += '-isystem' + folder
endforeach
cuda_rpath = cuda['library_folders'] == '' ? [] : cuda['library_folders'].split(':')
summary({'CUDA runtime': cuda['cuda_libraries'], 'cuDNN': cuda['cudnn_libraries']})

# By their full names, since NVIDIA's wheels have no others. LD_LIBRARY_PATH still wins over the recorded folders.
cudart_library = cuda['cudart']
cudnn_library = cuda['cudnn']
cuda_link_args = ['-Wl,--enable-new-dtags']
foreach folder : cuda_rpath
  cuda_link_args += '-Wl,-rpath,' + folder
endforeach
cudart_dep = declare_dependency(compile_args: cuda_include_args, link_args: [cudart_library] + cuda_link_args)
cudnn_dep = declare_dependency(link_args: cudnn_library, dependencies: cudart_dep)
if not with_autograd
  subdir_done()
endif
cublaslt_dep = declare_dependency(dependencies: [cpp.find_library('cublasLt', dirs: cuda['cuda_libraries']), cudart_dep])

cuda_archs = get_option('gpu_arch')
if cuda_archs.length() == 0
  cards = run_command(python, files('cards.py'), nvcc_program.full_path(), check: true)
  cuda_archs = cards.stdout().split()
  if cards.stderr() != ''
    message(cards.stderr().strip())
  endif
endif
summary('GPU architectures', cuda_archs, list_sep: ', ')

nvcc_args = ['-std=c++20', '-O3', '--expt-relaxed-constexpr', '-Xcompiler=-fPIC,-Wall,-Wextra']
foreach arch : cuda_archs
  nvcc_args += '-gencode=arch=compute_@0@,code=[sm_@0@,compute_@0@]'.format(arch)
endforeach
if get_option('debug')
  nvcc_args += '-lineinfo'
endif
if get_option('werror')
  nvcc_args += ['--Werror=all-warnings', '-Xcompiler=-Werror']
endif

ccache = find_program('ccache', required: false)
nvcc_command = (ccache.found() ? [ccache.full_path()] : []) + [nvcc_program.full_path()] + nvcc_args
nvcc_command += ['-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@']
nvcc = generator(
  find_program('env'),
  arguments: nvcc_command + ['@EXTRA_ARGS@'],
  output: '@PLAINNAME@.o',
  depfile: '@PLAINNAME@.d',
)
