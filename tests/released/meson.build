if with_cuda
  subdir('cudnnxx')
endif
if with_autograd
  subdir('autograd')
endif
