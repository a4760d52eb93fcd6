# Finds the CUDA Toolkit and cuDNN. Defines with_cuda and, if that is true, cudart_dep, cublaslt_dep, nvrtc_dep,
# cudnn_dep and the generator nvcc. Meson's own CUDA language is not used: in Meson 1.0 it knows neither C++20 nor CUDA 13.

nvcc_program = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: get_option('cuda'))
with_cuda = nvcc_program.found()
if not with_cuda
  subdir_done()
endif

cuda_root = fs.parent(fs.parent(run_command('realpath', nvcc_program.full_path(), check: true).stdout().strip()))
cuda_include_args = []
cuda_library_dirs = []
foreach root : [get_option('cudnn_root'), cuda_root]
  if root not in ['', '/usr']
    cuda_include_args += '-isystem' + root / 'include'
    cuda_library_dirs += [root / 'lib64', root / 'lib']
  endif
endforeach

cudnn_library = cpp.find_library('cudnn', dirs: cuda_library_dirs, required: false)
if not cudnn_library.found()
  # Python's nvidia-cudnn package has no unversioned link.
  foreach dir : cuda_library_dirs
    if fs.exists(dir / 'libcudnn.so.9') and not cudnn_library.found()
      cudnn_library = declare_dependency(link_args: ['-L' + dir, '-l:libcudnn.so.9', '-Wl,-rpath,' + dir])
    endif
  endforeach
endif
with_cuda = cudnn_library.found() and cpp.has_header('cudnn_graph.h', args: cuda_include_args)
if not with_cuda
  get_option('cuda').require(false, error_message: 'cuDNN 9 was not found: install it, or set -Dcudnn_root')
  subdir_done()
endif

cudart_dep = declare_dependency(
  compile_args: cuda_include_args,
  dependencies: cpp.find_library('cudart', dirs: cuda_library_dirs),
)
cudnn_dep = declare_dependency(dependencies: [cudnn_library, cudart_dep])
if not with_autograd
  subdir_done()
endif
cublaslt_dep = declare_dependency(dependencies: [cpp.find_library('cublasLt', dirs: cuda_library_dirs), cudart_dep])
nvrtc_dep = cpp.find_library('nvrtc', dirs: cuda_library_dirs)

cuda_archs = get_option('gpu_arch')
nvidia_smi = find_program('nvidia-smi', required: false)
if cuda_archs.length() == 0 and nvidia_smi.found()
  cards = run_command(nvidia_smi, '--query-gpu=compute_cap', '--format=csv,noheader', check: false)
  foreach capability : cards.returncode() == 0 ? cards.stdout().replace('.', '').split() : []
    if capability not in cuda_archs
      cuda_archs += capability
    endif
  endforeach
endif
if cuda_archs.length() == 0
  cuda_archs = ['90']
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
nvcc = generator(
  ccache.found() ? ccache : nvcc_program,
  arguments: (ccache.found() ? [nvcc_program.full_path()] : []) + nvcc_args
    + ['@EXTRA_ARGS@', '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
  output: '@PLAINNAME@.o',
  depfile: '@PLAINNAME@.d',
)
