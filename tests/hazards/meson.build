# README.md says which test guards against what. Those that belong to no one topic are here.
test('hazards-table', pytest, args: files('table_test.py'), suite: 'tools', kwargs: python_test)
test('sanitize-gpu', pytest, args: files('sanitize_test.py'), suite: 'tools', kwargs: python_test)

if with_cuda
  program = executable(
    'test-hazards-cudnnxx',
    'wrapper_exit.cpp',
    'wrapper_fault.cpp',
    'wrapper_threads.cpp',
    kwargs: cudnnxx_test_program,
  )
  foreach topic : ['exit', 'fault', 'threads']
    arguments = ['--tap', '-#', '[#wrapper_@0@]'.format(topic)]
    test('cudnnxx-' + topic, program, suite: 'hazards', kwargs: catch_test + {'args': arguments})
  endforeach
  test('two-gpus', executable('test-two-gpus', 'two_gpus.cpp', kwargs: cudnnxx_test_program), suite: 'hazards', kwargs: catch_test)

  # The loader starts an auditor before any sanitizer's run-time library.
  auditor = shared_module('hiding-auditor', 'hiding_auditor.cpp', cpp_args: '-fno-sanitize=all', link_args: '-fno-sanitize=all')
  test('installation', pytest, args: [files('installation_test.py'), cudnnxx_info, auditor], suite: 'hazards', kwargs: python_test)
endif

if with_autograd
  program = executable(
    'test-hazards-autograd',
    'engine_huge.cpp',
    'engine_process.cpp',
    with_cuda ? ['engine_memory.cpp'] : [],
    objects: autograd_tests.extract_objects('helpers.cpp'),
    include_directories: '../autograd',
    dependencies: [autograd_whole_dep, test_support_dep, threads_dep],
    override_options: 'optimization=0',
  )
  foreach topic : ['exit', 'steps'] + (with_cuda ? ['pinned'] : [])
    test(
      'autograd-' + topic,
      program,
      suite: 'hazards',
      env: {'OMP_NUM_THREADS': '1'},
      kwargs: catch_test + {'args': ['--tap', '[@0@]'.format(topic)]},
    )
  endforeach
  if with_cuda
    simulated = executable(
      'test-simulated-gpus',
      'engine_simulated.cpp',
      dependencies: [autograd_whole_dep, cudnnxx_test_dep, cublaslt_dep, threads_dep],
      override_options: 'optimization=0',
    )
    test('autograd-simulated', simulated, suite: 'hazards', kwargs: catch_test)
  endif
  # One measures the GPU's free memory, and the others take 40 GB or all of it.
  test(
    'autograd-alone',
    program,
    suite: 'hazards',
    is_parallel: false,
    priority: -1,
    kwargs: catch_test + {'args': ['--tap', '[alone],[huge]']},
  )
endif
