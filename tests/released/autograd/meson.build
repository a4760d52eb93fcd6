# They are small, and run beside other tests.
one_thread = {'OMP_NUM_THREADS': '1'}
foreach name : ['api', 'checkpoint']
  test(
    'autograd-' + name,
    executable('released-autograd-' + name, name + '.cpp', dependencies: autograd_dep, override_options: 'optimization=0'),
    args: name == 'checkpoint' ? [meson.current_source_dir()] : [],
    suite: 'released',
    protocol: 'tap',
    timeout: 900,
    env: one_thread,
  )
endforeach
test(
  'programs',
  pytest,
  args: [files('programs_test.py'), train_program, predict_program],
  suite: 'released',
  kwargs: python_test + {'env': one_thread},
)
