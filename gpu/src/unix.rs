//! Everything that is particular to Unix.

use std::ffi::{CStr, CString, OsStr};
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

/// Gives the child a process group: Ctrl-C misses it, and [`kill_group`] reaches all it starts.
pub fn own_group(command: &mut Command) {
    command.process_group(0);
}

/// Kills the group that `leader` leads. The leader must not have been waited for yet.
pub fn kill_group(leader: u32) {
    // SAFETY: takes no pointers.
    unsafe { libc::killpg(leader as libc::pid_t, libc::SIGKILL) };
}

/// Ends this process and all it started, without running a driver's exit handlers, which may hang.
pub fn exit_with_group() -> ! {
    kill_group(std::process::id());
    // SAFETY: takes no pointers and does not return.
    unsafe { libc::_exit(0) }
}

/// Asks without waiting for the child, so that its ID stays ours for [`kill_group`].
pub fn has_exited(child: u32) -> bool {
    let mut info = MaybeUninit::<libc::siginfo_t>::zeroed();
    let flags = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
    // SAFETY: the pointer is to a whole `siginfo_t`, for which zeros are valid too.
    unsafe {
        libc::waitid(libc::P_PID, child, info.as_mut_ptr(), flags) != 0
            || info.assume_init().si_signo != 0
    }
}

/// Whether a user, a supervisor or the kernel's memory reclaim ended the process.
pub fn was_killed(status: ExitStatus) -> bool {
    use libc::{SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU};
    matches!(
        status.signal(),
        Some(SIGKILL | SIGTERM | SIGINT | SIGHUP | SIGQUIT | SIGUSR1 | SIGUSR2 | SIGXCPU)
    )
}

/// Takes standard input and output for the protocol. From then on the rest of the process reads
/// nothing, and what it prints goes to standard error.
pub fn take_standard_streams() -> io::Result<(File, File)> {
    let input = io::stdin().as_fd().try_clone_to_owned()?;
    let output = io::stdout().as_fd().try_clone_to_owned()?;
    let null = File::open("/dev/null")?;
    // SAFETY: the sources are open, and no Rust value owns descriptors 0 and 1.
    if unsafe { libc::dup2(null.as_raw_fd(), 0) < 0 || libc::dup2(2, 1) < 0 } {
        return Err(io::Error::last_os_error());
    }
    unbuffer_c_stdout();
    Ok((input.into(), output.into()))
}

/// What a driver passes to `printf` just before it crashes would otherwise be lost.
fn unbuffer_c_stdout() {
    unsafe extern "C" {
        #[cfg_attr(target_vendor = "apple", link_name = "__stdoutp")]
        static stdout: *mut libc::FILE;
    }
    // SAFETY: the C library's own stream, which nothing has used yet.
    unsafe { libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IONBF, 0) };
}

pub fn forbid_core_dumps() {
    // Linux ignores a limit of 0 where dumps go to a program such as apport; 1 stops those too.
    for bytes in [1, 0] {
        let limit = libc::rlimit {
            rlim_cur: bytes,
            rlim_max: bytes,
        };
        // SAFETY: `limit` outlives the call.
        if unsafe { libc::setrlimit(libc::RLIMIT_CORE, &limit) } == 0 {
            return;
        }
    }
}

/// For a process that drives many workers. glibc would give each of its threads a heap, and each
/// heap would keep the most that it ever held.
pub fn share_heaps() {
    #[cfg(target_env = "gnu")]
    // SAFETY: takes no pointers.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 8)
    };
}

pub fn peak_resident_bytes() -> u64 {
    let mut usage = MaybeUninit::<libc::rusage>::zeroed();
    // SAFETY: the pointer is to a whole `rusage`, for which zeros are valid too.
    let usage = unsafe {
        libc::getrusage(libc::RUSAGE_SELF, usage.as_mut_ptr());
        usage.assume_init()
    };
    usage.ru_maxrss as u64
        * if cfg!(target_vendor = "apple") {
            1
        } else {
            1024
        }
}

/// The file that the dynamic linker loads for the Vulkan driver `library`.
pub fn resolve_driver(library: &Path) -> Option<PathBuf> {
    let name = CString::new(library.as_os_str().as_bytes()).ok()?;
    let mut found = MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: the strings end in NUL, each result is checked before its use, and the library stays
    // loaded, so its name stays valid.
    let path = unsafe {
        let handle = libc::dlopen(name.as_ptr(), libc::RTLD_LAZY);
        if handle.is_null() {
            return None;
        }
        let entry = libc::dlsym(handle, c"vk_icdGetInstanceProcAddr".as_ptr());
        if libc::dladdr(entry, found.as_mut_ptr()) == 0 {
            return None;
        }
        CStr::from_ptr(found.assume_init().dli_fname)
    };
    Some(OsStr::from_bytes(path.to_bytes()).into())
}

pub fn is_root() -> bool {
    // SAFETY: takes no pointers and cannot fail.
    unsafe { libc::geteuid() == 0 }
}

/// Runs `program` with the command's standard input on descriptor 3 and its output on 4.
pub fn command_with_pipes_on_3_and_4(program: &Path) -> Command {
    let mut command = Command::new("/bin/sh");
    command
        .args(["-c", r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >&2"#])
        .arg(program);
    command
}
