//! Worlds for testing the sandbox: a plain user, a kernel that lacks features, and a confined server beside a free one.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixListener;

use landlock::{AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use super::*;

const NOBODY: u32 = 65534;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    Namespace,
    Landlock,
}

impl Mode {
    /// Those that this machine has. The kernel is asked directly, so a sandbox that wrongly gives up fails its test.
    pub(crate) fn available() -> Vec<Self> {
        let probe =
            World::of_plain_user().program("sh").args(["-c", "[ $(id -u) != 0 ] && unshare -Urmn true"]).output();
        let has_namespaces = probe.unwrap().status.success();
        let modes = [(Self::Namespace, has_namespaces), (Self::Landlock, landlock_has(AccessFs::Refer))];
        modes.into_iter().filter_map(|(mode, is_available)| is_available.then_some(mode)).collect()
    }

    pub(crate) fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// The system calls to take away, so that this is the first mode that works.
    pub(crate) fn missing_calls(self) -> &'static [i64] {
        if self == Self::Landlock { &[libc::SYS_unshare] } else { &[] }
    }

    /// Whether it can close one socket and leave the others open.
    pub(crate) fn closes_sockets(self) -> bool {
        self == Self::Namespace || landlock_has(AccessFs::ResolveUnix)
    }
}

pub(crate) fn landlock_has(access: AccessFs) -> bool {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(access).is_ok()
}

/// Refuses these system calls, as a container engine does, to every process that `start` starts.
pub(crate) fn without<T: Send>(calls: &[i64], start: impl FnOnce() -> T + Send) -> T {
    let rules = calls.iter().map(|call| (*call, Vec::new())).collect();
    let refusal = SeccompAction::Errno(libc::EPERM.cast_unsigned());
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into().unwrap());
    let program = BpfProgram::try_from(filter.unwrap()).unwrap();

    // A filter holds for one thread, and for what that starts.
    let filtered = || {
        seccompiler::apply_filter(&program).unwrap();
        start()
    };
    std::thread::scope(|scope| scope.spawn(filtered).join().unwrap())
}

/// Whether every user can reach it.
pub(crate) fn is_public(path: &Path) -> bool {
    path.ancestors().all(|step| mode_of(step.into()) & 1 == 1)
}

/// An entry for the fixture with its tool `try`.
pub(crate) fn prober(name: &str, sandbox: Value) -> Value {
    json!({"command": "srv", "env": {"HABITS": "tries", "NAME": name}, "sandbox": sandbox})
}

impl World {
    /// A world whose user is not root, even if the tests run as root. clotho's home is in that user's folder.
    pub(crate) fn of_plain_user() -> Self {
        let mut world = Self::new();
        world.env.remove("CLOTHO_HOME");
        symlink("user/.clotho", world.path("home")).unwrap();
        fs::create_dir(world.path("user/.clotho")).unwrap();
        // This fails for any other user, and for the root of a user namespace that has only one user.
        if std::os::unix::fs::chown(&world.root, Some(NOBODY), Some(NOBODY)).is_err() {
            return world;
        }

        world.user = Some(NOBODY);
        world.executable = world.within_reach(Path::new(&executable())).display().to_string();
        let fixture = world.within_reach(&world.path("bin/srv").canonicalize().unwrap());
        fs::remove_file(world.path("bin/srv")).unwrap();
        symlink(fixture, world.path("bin/srv")).unwrap();
        Running::of(Command::new("chown").args(["-hR", &format!("{NOBODY}:{NOBODY}")]).arg(&world.root)).finish().ok();
        world
    }

    /// The program itself, or a copy if it is in a private folder.
    fn within_reach(&self, program: &Path) -> PathBuf {
        if is_public(program) {
            return program.into();
        }
        Running::of(Command::new("install").arg(program).arg(self.path("bin"))).finish().ok();
        self.path("bin").join(program.file_name().unwrap())
    }

    pub(crate) fn executable(&self) -> &str {
        &self.executable
    }

    /// Runs a shell command as this world's user, outside any sandbox.
    #[track_caller]
    pub(crate) fn shell(&self, line: &str) -> String {
        Running::of(self.program("sh").args(["-ec", &self.expand(line)])).finish().ok()
    }

    /// Configures `confined`, with this sandbox, and `free`, with none.
    pub(crate) fn configure_pair(&self, sandbox: Value) {
        let servers = json!({"confined": prober("confined", sandbox), "free": prober("free", json!(false))});
        self.configure(json!({"mcpServers": servers}));
    }

    /// Starts the daemon with such a pair, and checks how `confined` is confined.
    #[track_caller]
    pub(crate) fn start_pair(&self, mode: Mode, sandbox: Value) {
        self.configure_pair(sandbox);
        self.start_in(mode);
        assert_eq!(self.await_state("confined", "ready")["sandbox"]["mode"], mode.name());
    }

    pub(crate) fn start_in(&self, mode: Mode) {
        self.start_without(mode.missing_calls());
    }

    pub(crate) fn start_without(&self, calls: &[i64]) {
        without(calls, || self.ok("mcp"));
    }

    /// What the server's tool `try` says.
    #[track_caller]
    pub(crate) fn attempt(&self, server: &str, action: &str, target: &str) -> String {
        let arguments = json!({"action": action, "target": self.expand(target)});
        self.run_with(&format!("call {server}.try"), |command| command.arg(arguments.to_string())).ok()
    }

    #[track_caller]
    pub(crate) fn assert_allowed(&self, action: &str, target: &str) -> String {
        let outcome = self.attempt("confined", action, target);
        assert!(outcome.starts_with("done"), "{action} {target} {outcome}");
        outcome
    }

    /// Asserts that `confined` cannot do it, and then that `free` can.
    #[track_caller]
    pub(crate) fn assert_denied(&self, action: &str, target: &str) {
        let outcome = self.attempt("confined", action, target);
        assert!(outcome.starts_with("failed"), "{action} {target} {outcome}");
        let control = self.attempt("free", action, target);
        assert!(control.starts_with("done"), "the control: {action} {target} {control}");
    }

    /// Asserts that `confined` does not start, and that its error has these in it.
    #[track_caller]
    pub(crate) fn assert_refused(&self, needles: &[&str]) {
        let has_all = |server: &Value| {
            let error = server["error"].as_str().unwrap_or_default();
            server["state"] == "failed" && needles.iter().all(|needle| error.contains(&self.expand(needle)))
        };
        eventually(|| self.server("confined"), has_all);
    }

    /// A Unix socket that anyone may connect to.
    pub(crate) fn listen(&self, relative: &str) -> UnixListener {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let listener = UnixListener::bind(&path).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o777)).unwrap();
        listener
    }

    pub(crate) fn expand(&self, text: &str) -> String {
        text.replace("@/", &format!("{}/", self.root.display()))
    }
}
