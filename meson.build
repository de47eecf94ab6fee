project(
  'birch-fast', 'c', 'cython',
  version: '0.1.0',
  meson_version: '>=1.3',
  default_options: ['buildtype=release', 'c_std=c11'],
)

py = import('python').find_installation(pure: false)

subdir('src')
install_subdir('birch_fast', install_dir: py.get_install_dir(), exclude_directories: ['__pycache__'])
