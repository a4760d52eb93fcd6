released_cudnnxx = {'dependencies': cudnnxx_dep, 'override_options': 'optimization=0'}
released_cudnnxx_test = {'suite': 'released', 'protocol': 'tap', 'timeout': 900}

test(
  'cudnnxx-program',
  executable('released-cudnnxx-program', 'program.cpp', kwargs: released_cudnnxx),
  kwargs: released_cudnnxx_test,
)
released_cudnnxx_plans = executable('released-cudnnxx-plans', 'plans.cpp', kwargs: released_cudnnxx)
test('cudnnxx-plans', released_cudnnxx_plans, args: files('plans.cache'), kwargs: released_cudnnxx_test)
