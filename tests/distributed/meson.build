distributed_tests = executable(
  'distributed-tests',
  'data_parallel_test.cpp',
  'process_group_test.cpp',
  'watchdog_test.cpp',
  objects: autograd_tests.extract_objects('helpers.cpp'),
  include_directories: '../autograd',
  dependencies: [autograd_whole_dep, test_support_dep],
  override_options: 'optimization=0',
)
test('alone', distributed_tests, suite: 'distributed', env: {'NCCL_SOCKET_IFNAME': 'lo'}, kwargs: catch_test)

if nccl_dep.found()
  lost_link_test = executable(
    'lost-link-test',
    'lost_link_test.cpp',
    objects: autograd_tests.extract_objects('helpers.cpp'),
    include_directories: '../autograd',
    dependencies: [autograd_dep, test_support_dep],
    override_options: 'optimization=0',
  )
  test('lost-link', lost_link_test, suite: 'distributed', kwargs: catch_test)
endif

mpirun = find_program('mpirun', required: false)
if mpi_dep.found() and mpi_dep.name() == 'ompi-c' and mpirun.found()
  test(
    'mpirun',
    pytest,
    args: [files('mpirun_test.py'), train_program, predict_program, distributed_tests, mpirun.full_path()],
    suite: 'distributed',
    priority: 1,
    kwargs: python_test + {'env': {'PYTHONPATH': meson.current_source_dir() / '../autograd'}},
  )
endif
