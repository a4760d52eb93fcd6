example_names = [
  'char_lm',
  'custom_op',
  'mobilenet_v2',
  'own_module',
  'train_step',
  'unet',
  'vae',
]
autograd_examples = {}
foreach name : example_names
  autograd_examples += {name: executable(name, name + '.cpp', dependencies: autograd_dep)}
endforeach
