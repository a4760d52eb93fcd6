# The sources of each batch. A folder stands for those below it that no other entry names.
batches = {
  'core': ['base', 'core', 'device', 'grad'],
  'compile': ['compile'],
  'passes': ['compile/passes'],
  'io': ['data', 'io'],
  'distributed': ['distributed'],
  'nn': ['models', 'nn'],
  'ops': ['ops'],
  'optim': ['optim'],
  'cpu': ['device/cpu', 'io/resize_picture.cpp'],
  'gpu': ['device/codegen', 'device/gpu'],
}
# These depend on what the build has found.
named = ['device/gpu/absent.cpp', 'io/jpeg.cpp', 'io/no_jpeg.cpp', 'io/png.cpp', 'io/no_png.cpp']
named += ['distributed/mpi.cpp', 'distributed/no_mpi.cpp', 'distributed/nccl.cpp', 'distributed/no_nccl.cpp']
foreach name, entries : batches
  named += entries
endforeach

autograd_sources = with_cuda ? kernel_prelude : files('device/gpu/absent.cpp')
foreach name, entries : batches
  search = ['--in', meson.current_source_dir(), entries, '--without', named]
  if name == 'gpu' and not with_cuda
    continue
  elif with_batches
    sources = custom_target(output: 'batch-@0@.cpp'.format(name), depfile: name + '.d', command: [folder_batcher, search])
  else
    sources = files(run_command(folder_lister, search, check: true).stdout().split())
  endif
  if name == 'cpu'
    autograd_cpu_sources = sources
  else
    autograd_sources += sources
  endif
endforeach
