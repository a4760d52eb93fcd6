fashion_sample = meson.project_source_root() / 'data/fashion-mnist-sample'
installed_data = get_option('prefix') / get_option('datadir') / 'cudnnxx'
install_subdir(fashion_sample, install_dir: installed_data)
train_program = executable(
  'cudnnxx-train',
  'train/dataset.cpp',
  'train/idx.cpp',
  'train/main.cpp',
  'train/progress.cpp',
  'train/recipe.cpp',
  cpp_args: [
    '-DSOURCE_SAMPLE="@0@"'.format(fashion_sample),
    '-DINSTALLED_SAMPLE="@0@"'.format(installed_data / 'fashion-mnist-sample'),
  ],
  include_directories: '../src',
  dependencies: [autograd_dep, cli11_dep, zlib_dep],
  install: true,
)
