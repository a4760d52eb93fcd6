foreach name : ['api', 'checkpoint']
  test(
    'autograd-' + name,
    executable('released-autograd-' + name, name + '.cpp', dependencies: autograd_dep, override_options: 'optimization=0'),
    args: name == 'checkpoint' ? [meson.current_source_dir()] : [],
    suite: 'released',
    protocol: 'tap',
    timeout: 900,
  )
endforeach
test(
  'programs',
  python,
  args: [files('programs_test.py'), train_program, predict_program],
  suite: 'released',
  kwargs: python_test,
)
