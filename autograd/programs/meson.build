fashion_sample = meson.project_source_root() / 'data/fashion-mnist-sample'
installed_data = get_option('prefix') / get_option('datadir') / 'cudnnxx'
install_subdir(fashion_sample, install_dir: installed_data)

# The programs spend their time in the engine, and CLI11 and JSON take several times as long to compile optimised.
program_options = ['optimization=0']
programs_common_dep = declare_dependency(
  link_with: static_library(
    'programs-common',
    'common/card.cpp',
    'common/class_matching.cpp',
    'common/class_names.cpp',
    'common/network.cpp',
    'common/text.cpp',
    dependencies: [autograd_dep, json_dep],
    override_options: program_options,
  ),
  compile_args: '-DPROGRAMS_VERSION="@0@"'.format(meson.project_version()),
  dependencies: [autograd_dep, cli11_dep],
)

train_sources = files(
  'train/curves.cpp',
  'train/data.cpp',
  'train/loop.cpp',
  'train/main.cpp',
  'train/metrics.cpp',
  'train/pictures.cpp',
  'train/progress.cpp',
  'train/ranks.cpp',
  'train/resume.cpp',
  'train/run_folder.cpp',
  'train/settings.cpp',
  'train/splits.cpp',
  'train/stop.cpp',
  'train/train.cpp',
  'train/trainer.cpp',
)
if with_batches
  train_sources = configure_file(output: 'batch-train.cpp', command: [batcher, train_sources])
endif
train_program = executable(
  'cudnnxx-train',
  train_sources,
  cpp_args: [
    '-DSOURCE_SAMPLE="@0@"'.format(fashion_sample),
    '-DINSTALLED_SAMPLE="@0@"'.format(installed_data / 'fashion-mnist-sample'),
  ],
  dependencies: [programs_common_dep, threads_dep],
  override_options: program_options,
  kwargs: installed_program,
)

predict_program = executable(
  'cudnnxx-predict',
  'predict/main.cpp',
  dependencies: programs_common_dep,
  override_options: program_options,
  kwargs: installed_program,
)

if not icu_dep.found()
  subdir_done()
endif
# Optimised, since a vocabulary is megabytes of JSON.
text_sources = files('text/byte_pairs.cpp', 'text/model_folder.cpp', 'text/text_steps.cpp', 'text/tokenizer.cpp')
programs_text_dep = declare_dependency(
  include_directories: '.',
  link_with: static_library(
    'programs-text',
    with_batches ? configure_file(output: 'batch-text.cpp', command: [batcher, text_sources]) : text_sources,
    dependencies: [autograd_dep, icu_dep, json_dep],
    override_options: 'optimization=1',
  ),
  dependencies: autograd_dep,
)

generate_program = executable(
  'cudnnxx-generate',
  'generate/decoder.cpp',
  'generate/main.cpp',
  dependencies: [programs_common_dep, programs_text_dep, threads_dep],
  override_options: program_options,
  kwargs: installed_program,
)
