# Not among the tests, since it downloads.
run_target(
  'check-published',
  command: [
    python,
    files('check.py'),
    executable('published-logits', 'logits.cpp', dependencies: autograd_dep, override_options: 'optimization=0'),
  ],
)
if icu_dep.found()
  run_target('check-published-generate', command: [python, files('generate_check.py'), generate_program])
endif
