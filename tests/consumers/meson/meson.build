# A project that embeds cudnnxx. The tests copy the README's two programs beside it, and write subprojects/cudnnxx.wrap.
project('consumer', 'cpp', default_options: ['cpp_std=c++20'])

executable('convolution', 'convolution.cpp', dependencies: dependency('cudnnxx'))

autograd = dependency('cudnnxx-autograd', required: false)
if autograd.found()
  executable('train_step', 'train_step.cpp', dependencies: autograd)
endif
