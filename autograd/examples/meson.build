example_names = [
  'char_lm',
  'own_module',
  'train_step',
  'vae',
]
autograd_examples = {}
foreach name : example_names
  autograd_examples += {name: executable(name, name + '.cpp', dependencies: autograd_dep)}
endforeach
