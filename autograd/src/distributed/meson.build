# Finds MPI and NCCL. Defines mpi_dep and nccl_dep, and adds to the engine's sources and dependencies.

mpi_dep = dependency('', required: false)
foreach name : ['ompi-c', 'mpich']
  if not mpi_dep.found() and get_option('mpi').allowed()
    mpi_dep = dependency(name, required: false, include_type: 'system')
  endif
endforeach
get_option('mpi').require(mpi_dep.found(), error_message: 'pkg-config found neither ompi-c nor mpich')

nccl_dep = dependency('', required: false)
if with_cuda and get_option('nccl').allowed() and cpp.has_header('nccl.h', args: cuda_include_args)
  nccl_dep = cpp.find_library('nccl', dirs: cuda['cuda_libraries'], required: false)
endif
get_option('nccl').require(nccl_dep.found(), error_message: 'NCCL was not found beside CUDA or in the system')

# Apart, so that turning either on or off rebuilds nothing else.
autograd_transports = static_library(
  'autograd-transports',
  mpi_dep.found() ? 'mpi.cpp' : 'no_mpi.cpp',
  nccl_dep.found() ? 'nccl.cpp' : 'no_nccl.cpp',
  cpp_args: ['-DOMPI_SKIP_MPICXX', '-DMPICH_SKIP_MPICXX', autograd_exports],
  dependencies: [autograd_internal_dep, mpi_dep, nccl_dep.found() ? cudart_dep : []],
  kwargs: autograd_part,
)
autograd_private_deps += [mpi_dep.partial_dependency(link_args: true), nccl_dep]
summary({'MPI': mpi_dep.found(), 'NCCL': nccl_dep.found()}, bool_yn: true)
