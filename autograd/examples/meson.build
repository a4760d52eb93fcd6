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
if icu_dep.found()
  lora = executable('lora', 'lora.cpp', dependencies: [programs_text_dep, json_dep], override_options: program_options)
  autograd_examples += {'lora': lora}
endif
