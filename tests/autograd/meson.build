topics = [
  'compile/compile',
  'compile/compile_host',
  'compile/compile_lengths',
  'compile/compile_random',
  'compile/compile_static',
  'compile/contractions',
  'compile/fusion',
  'compile/fusion_memory',
  'compile/odd_products',
  'compile/program',
  'compile/rewrite_batch_norm',
  'compile/rewrite_convolution',
  'compile/rewrite_elementwise',
  'compile/rewrite_pooling',
  'compile/transformer_passes',
  'core/large',
  'core/tensor',
  'data/collate',
  'data/datasets',
  'data/image_transform',
  'data/loader',
  'device/gpu',
  'device/memory',
  'device/threads',
  'grad/backward',
  'grad/function',
  'grad/grad',
  'io/arrays',
  'io/checkpoint_file',
  'io/image',
  'io/safetensors',
  'models/language',
  'models/resnet',
  'nn/image_layers',
  'nn/members',
  'nn/module',
  'nn/sequence_layers',
  'ops/cases',
  'ops/creation',
  'ops/custom_op',
  'ops/edges',
  'ops/float8',
  'ops/functional',
  'ops/indexing',
  'ops/loss',
  'ops/math',
  'ops/pooling',
  'ops/properties',
  'ops/sequence_kernels',
  'optim/ema',
  'optim/multi_tensor',
  'optim/optim',
  'optim/scaler',
  'optim/schedule',
]
if with_cuda
  topics += 'device/generated'
endif
if cpp.has_header('dlpack/dlpack.h')
  topics += 'core/dlpack'
endif
sources = files(
  'cases/functions.cpp',
  'cases/images.cpp',
  'cases/losses.cpp',
  'cases/sequences.cpp',
  'cases/tensors.cpp',
  'compile/blocks.cpp',
  'files.cpp',
  'helpers.cpp',
)
batch = []
foreach topic : topics
  batch += topic + '_test.cpp'
  if batch.length() == 11 or topic == topics[-1]
    sources += with_batches ? custom_target(input: batch, kwargs: test_batch + {'output': 'batch-@0@.cpp'.format(fs.name(topic))}) : batch
    batch = []
  endif
endforeach
autograd_tests = executable(
  'autograd-tests',
  sources,
  cpp_args: '-DTESTS_SOURCE_DIR="@0@"'.format(meson.current_source_dir()),
  dependencies: [autograd_whole_dep, test_support_dep, threads_dep],
  override_options: 'optimization=0',
)

# Tests run side by side, and OpenMP's threads would spin while they wait for one that another test has displaced.
shared_cores = {'OMP_NUM_THREADS': '2', 'OMP_WAIT_POLICY': 'passive'}
foreach path : topics
  topic = fs.name(path)
  test(
    topic,
    autograd_tests,
    suite: 'autograd',
    env: shared_cores,
    kwargs: catch_test + {'args': ['--tap', '-#', '[#@0@_test]'.format(topic)]},
  )
endforeach

if with_cuda
  # The last two are false alarms in fmt 9.
  nvcc_user_args = ['-Xcompiler=-Wno-missing-field-initializers,-Wno-array-bounds,-Wno-stringop-overflow']
  nvcc_user_args += ['-I' + fmt_include, '-I' + meson.project_source_root() / 'autograd/include']
  nvcc_test = executable(
    'nvcc-test',
    nvcc.process('nvcc_test.cu', extra_args: nvcc_user_args),
    dependencies: [autograd_dep, cudart_dep],
    link_language: 'cpp',
  )
  test('nvcc', nvcc_test, suite: 'autograd', protocol: 'tap')
endif

# These are among the longest, so they start first.
program_test = python_test + {'env': shared_cores, 'priority': 1}
stuck_blas = shared_module('stuck-blas', 'stuck_blas.cpp', cpp_args: '-fno-sanitize=all', link_args: '-fno-sanitize=all')
foreach name, more : {
  'folders': [],
  'pictures': [],
  'programs': [autograd_examples['train_step'], fashion_sample],
  'resume': stuck_blas,
  'run_folder': [],
}
  test(
    name,
    pytest,
    args: [files(name + '_test.py'), train_program, predict_program, more],
    suite: 'autograd',
    kwargs: program_test,
  )
endforeach
if icu_dep.found()
  test('generate', pytest, args: [files('generate_test.py'), generate_program], suite: 'autograd', kwargs: program_test)
  test('lora', pytest, args: [files('lora_test.py'), autograd_examples['lora']], suite: 'autograd', kwargs: program_test)
endif
test(
  'char_lm',
  pytest,
  args: [files('char_lm_test.py'), autograd_examples['char_lm']],
  suite: 'autograd',
  kwargs: program_test,
)
test(
  'vae',
  pytest,
  args: [files('vae_test.py'), autograd_examples['vae'], fashion_sample],
  suite: 'autograd',
  kwargs: program_test,
)
test(
  'own_module',
  pytest,
  args: [files('own_module_test.py'), autograd_examples['own_module']],
  suite: 'autograd',
  kwargs: python_test,
)
test(
  'custom_example',
  pytest,
  args: [files('custom_example_test.py'), autograd_examples['custom_op']],
  suite: 'autograd',
  kwargs: python_test,
)
test(
  'networks',
  pytest,
  args: [files('networks_test.py'), autograd_examples['unet'], autograd_examples['mobilenet_v2']],
  suite: 'autograd',
  kwargs: program_test,
)
