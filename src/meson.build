cc = meson.get_compiler('c')
clang_cl = cc.get_id() == 'clang-cl'
gnu_like = cc.get_argument_syntax() == 'gcc' or clang_cl

cython_args = [
  '-I', meson.project_source_root(),
  '-I', meson.current_source_dir() / 'api', '-I', meson.current_source_dir() / 'support',
  '-X', 'language_level=3,wraparound=False,cdivision=True,cpow=True,initializedcheck=False',
  '-X', 'boundscheck=' + (get_option('bounds_checks') ? 'True' : 'False'),
  '-X', 'auto_pickle=False,autotestdict=False,binding=False',
]
c_args = []
if gnu_like
  # Kernels specialise on constant arguments, which needs "inline" to be obeyed.
  c_args += ['-DCYTHON_INLINE=inline __attribute__((always_inline))']
  foreach flag : ['-fno-math-errno', '-fno-trapping-math', '-ffp-contract=fast', '-fno-strict-aliasing']
    c_args += clang_cl ? '/clang:' + flag : flag
  endforeach
  c_args += cc.get_supported_arguments('-Wno-psabi', '-Wno-unused-function')
elif cc.get_id() == 'msvc'
  c_args += ['/experimental:c11atomics']
endif

levels = {'baseline': [gnu_like ? '-DVECTOR_BYTES=16' : '-DVECTOR_BYTES=0']}
# GCC for Windows does not align the stack for vectors of more than 16 bytes.
mingw_gcc = host_machine.system() == 'windows' and cc.get_id() == 'gcc'
if gnu_like and host_machine.cpu_family() == 'x86_64' and not mingw_gcc
  avx2 = ['-mavx2', '-mfma', '-mbmi']
  # Every processor with VNNI has BW, and Clang 14 crashes without it.
  avx512 = ['-mavx512f', '-mavx512vl', '-mavx512dq', '-mavx512bw', '-mavx512vnni']
  levels += {
    'avx2': avx2 + ['-DVECTOR_BYTES=' + (get_option('emulate_avx512') ? '64' : '32')],
    'avx512': avx2 + avx512 + ['-DVECTOR_BYTES=64'],
  }
endif

modules = {
  '_cpu': ['support/cpu.pyx', 'avx2' in levels ? ['-DAVX_LEVELS'] : []],
  '_dendrogram': ['hierarchy/dendrogram.pyx', []],
  'cython_api': ['api/cython_api.pyx', []],
}
if host_machine.system() != 'windows'
  modules += {'_mapping': ['support/mapping.pyx', []]}
endif
foreach level, flags : levels
  modules += {'_core_' + level: ['core.pyx', flags]}
endforeach

foreach name, module : modules
  py.extension_module(
    name, module[0],
    cython_args: cython_args + ['--module-name', 'birch_fast.' + name],
    c_args: c_args + module[1],
    dependencies: cc.find_library('m', required: false),
    limited_api: '3.11',
    subdir: 'birch_fast',
    install: true,
  )
endforeach
