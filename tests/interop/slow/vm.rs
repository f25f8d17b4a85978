//! systemd and Docker, in an emulated Debian machine that `build-vm` makes. It has no network but its SSH port.

use std::time::{Duration, Instant};

use crate::interop::*;
use crate::workflows::EXAMPLES;

/// Emulation is slow, and slower on busy cores.
const TIMEOUT: Duration = Duration::from_secs(1200);

struct Vm {
    _qemu: Running,
    ssh: String,
    world: World,
}

impl Vm {
    /// Boots it with `clotho`, the fixture `srv` and the example bundle in `~/bin`. No change to its disk is kept.
    fn boot() -> Self {
        let world = world(json!({}));
        run(&world, &format!("strip -o clotho {}", executable())).ok();
        run(&world, "strip -o srv @/bin/srv").ok();
        // A second disk is much faster than a copy through emulated SSH.
        run(&world, &format!("tar -cf @/files.tar clotho srv -C {EXAMPLES} bundle")).ok();

        let folder = installed("vm");
        let port = free_port();
        let qemu = format!(
            "qemu-system-x86_64 -accel tcg -m 2G -nodefaults -display none -serial stdio -snapshot \
             -kernel {folder}/vmlinuz -initrd {folder}/initrd.img \
             -append 'root=/dev/vda rw console=ttyS0 quiet mitigations=off systemd.default_device_timeout_sec=600' \
             -drive file={folder}/disk.img,format=raw,if=virtio -drive file=@/files.tar,format=raw,if=virtio \
             -nic user,model=virtio,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22"
        );
        let ssh = format!(
            "ssh -F none -p {port} -i {folder}/key -o BatchMode=yes -o ConnectTimeout=60 -o HostKeyAlias=vm \
             -o UserKnownHostsFile={folder}/known_hosts -o ControlPath=@/ssh -o ControlMaster=auto \
             -o ControlPersist=600 me@127.0.0.1"
        );
        let mut qemu = Running::of(&mut outside(&world, &qemu));

        let began = Instant::now();
        while run(&world, &format!("{ssh} true")).code != Some(0) {
            let is_booting = qemu.child.try_wait().unwrap().is_none() && began.elapsed() < TIMEOUT;
            assert!(is_booting, "the machine did not boot:\n{}", qemu.await_output(""));
            sleep_seconds(2.0);
        }
        println!("booted in {:?}", began.elapsed());

        let vm = Self { _qemu: qemu, ssh, world };
        vm.run("mkdir bin && tar -C bin -xf /dev/vdb").ok();
        vm
    }

    /// Every script shares one SSH connection, and so one login session.
    fn spawn(&self, script: &str) -> Running {
        Running::of(outside(&self.world, &self.ssh).arg(format!("PATH=~/bin:$PATH; {script}")))
    }

    fn run(&self, script: &str) -> Outcome {
        self.spawn(script).finish_within(TIMEOUT.as_secs())
    }

    #[track_caller]
    fn await_success(&self, script: &str) {
        self.run(&format!("until {script}; do sleep 1; done")).ok();
    }

    /// Gives the engine the image `tiny`, which has a shell, `sleep` and the fixture.
    fn import_tiny_image(&self, engine: &str) {
        let programs = "/bin/sh /bin/sleep $(ldd /bin/sleep bin/srv | grep -o '/[^ ]* ')";
        let pack = format!(
            "mkdir -p root && cp bin/srv root && cp -L --parents {programs} root && tar -C root -cf root.tar ."
        );
        self.run(&format!("{pack} && {engine} import root.tar tiny")).ok();
    }

    /// Asserts that the daemon which answers is the service's, and returns its process id.
    #[track_caller]
    fn service_pid(&self) -> String {
        let status: Value = serde_json::from_str(&self.run("clotho status --json").ok()).unwrap();
        let pid = self.run("systemctl --user show --value -p MainPID clotho").ok();
        assert_eq!(status["pid"].to_string(), pid);
        pid
    }
}

#[test]
#[ignore = "interop"]
fn systemd_starts_reloads_restarts_and_removes_the_service() {
    let vm = Vm::boot();

    // Only the PATH that `install` saw leads to `srv`.
    vm.run("clotho mcp add s -- srv").ok();
    vm.run("clotho service install").ends(0, &["Installed and started"]);
    vm.run("clotho service status && clotho doctor").ends(0, &["is running", "✓ service: running", "✓ s: ready"]);
    let first = vm.service_pid();

    vm.run("systemctl --user reload clotho").ok();
    vm.run("cp .clotho/config.json good.json && echo '{]' > .clotho/config.json").ok();
    vm.run("systemctl --user reload clotho").ends(1, &["failed"]);
    vm.run("cp good.json .clotho/config.json && systemctl --user reload clotho").ok();
    vm.run("clotho call s.echo word=reloaded").ends(0, &["reloaded"]);
    assert_eq!(vm.service_pid(), first);

    vm.run("systemctl --user kill --kill-whom=main --signal=KILL clotho").ok();
    vm.await_success("clotho status");
    let second = vm.service_pid();
    assert_ne!(second, first);

    vm.run("clotho restart").ok();
    assert_ne!(vm.service_pid(), second);

    vm.run("clotho stop").ok();
    vm.await_success("[ $(systemctl --user is-active clotho) = inactive ]");
    vm.run("clotho service status").ends(1, &["any command that needs the daemon starts it"]);
    vm.run("clotho call s.echo word=started").ends(0, &["started"]);
    vm.service_pid();

    // This server ends only by SIGKILL, so the next client comes while the daemon is still stopping.
    vm.run(r#"clotho mcp add stubborn -- sh -c 'trap "" TERM; srv; sleep 60' && clotho mcp --check"#).ok();
    let stop = "clotho stop & while [ -e .clotho/gateway.sock ]; do sleep 0.05; done";
    vm.run(&format!("{stop}; clotho call s.echo word=again")).ends(0, &["again"]);
    vm.service_pid();

    vm.run("systemctl --user stop clotho").ok();
    assert_eq!(vm.run("systemctl --user show --value -p Result clotho").ok(), "success");
    let outside = vm.spawn("clotho daemon");
    vm.await_success("clotho status");
    vm.run("clotho service status").ends(1, &["the daemon runs outside it", "clotho restart"]);
    vm.run("clotho restart").ok();
    outside.finish().ok();
    vm.service_pid();

    vm.run("clotho service install").ok();
    vm.service_pid();

    vm.await_success("docker version");
    vm.import_tiny_image("docker");
    let args = ["run", "-i", "--rm", "--network=none", "tiny", "/bin/sh", "-c", STUBBORN];
    let config = json!({"mcpServers": {"s": {"command": "docker", "args": args, "lazy": true, "timeout": 600}}});
    vm.run(&format!("echo {} > .clotho/config.json", shlex::try_quote(&config.to_string()).unwrap())).ok();
    for ending in ["kill --kill-whom=main --signal=KILL", "stop"] {
        vm.run("clotho call s.echo word=inside").ends(0, &["inside"]);
        let container = vm.run("docker ps -q").ok();
        vm.run(&format!("systemctl --user {ending} clotho")).ok();
        eventually_within(120, || vm.run("docker ps -aq").ok(), |left| !left.contains(&container));
    }

    vm.run("clotho service uninstall").ok();
    vm.run("clotho status").ends(1, &["not running"]);
    vm.run("systemctl --user cat clotho").ends(1, &["No files found"]);
}

#[test]
#[ignore = "interop"]
fn docker_builds_a_bundles_image_which_answers_a_call_and_stops_on_sigterm() {
    let vm = Vm::boot();
    vm.await_success("docker version");
    vm.run("docker import /srv/base.tar debian:trixie-slim").ok();

    let serving = vm.spawn("echo $$ > pid; CLOTHO_TOKEN=planted-token exec clotho serve bin/bundle --docker");
    vm.await_success("curl -fs 127.0.0.1:8080/readyz || { [ -s pid ] && ! kill -0 $(cat pid); }");
    has(serving.await_output(""), &["/mcp"]);

    let add = "clotho mcp add --header 'Authorization: Bearer planted-token' image http://127.0.0.1:8080/mcp";
    vm.run(add).ok();
    vm.run("clotho call image.pages__list_directory").ends(0, &["welcome.md"]);
    assert_eq!(vm.run("docker exec $(docker ps -q) id -u").ok(), "10001");
    lacks(vm.run("docker inspect handbook:0.1.0").ok(), &["planted"]);

    vm.run("kill $(cat pid)").ok();
    serving.finish_within(TIMEOUT.as_secs()).ok();
    assert_eq!(vm.run("docker ps -q").ok(), "");
}

/// The script of a server that outlives the end of its input and ignores SIGTERM.
const STUBBORN: &str = "trap '' TERM; /srv; exec sleep 6000";

#[test]
#[ignore = "interop"]
fn docker_and_rootless_podman_end_a_servers_container_and_no_other() {
    let vm = Vm::boot();
    vm.await_success("docker version");

    // Rootless Podman needs setuid helpers, which do not work in the sandbox.
    for (engine, sandbox) in [("docker", true), ("podman", false)] {
        let start = |flags: &str, sandbox: bool| {
            let mut args: Vec<_> = ["run", "-i", "--network=none"].into_iter().chain(flags.split(' ')).collect();
            args.extend(["tiny", "/bin/sh", "-c", STUBBORN]);
            let entry = json!({"command": engine, "args": args, "sandbox": sandbox, "timeout": 600});
            let config = json!({"mcpServers": {"s": entry}}).to_string();
            vm.run(&format!("mkdir -p .clotho; echo {} > .clotho/config.json", shlex::try_quote(&config).unwrap()))
                .ok();
            vm.run("clotho call s.echo word=inside")
        };
        let names = |flags: &str| vm.run(&format!("{engine} ps {flags} --format '{{{{.Names}}}}' | sort")).ok();
        vm.import_tiny_image(engine);
        vm.run(&format!("{engine} run -d --rm --network=none --name theirs tiny /bin/sleep 6000")).ok();

        start("--rm --name ours", sandbox).ends(0, &["inside"]);
        assert_eq!(names("--all"), "ours\ntheirs");
        vm.run("clotho mcp restart s && clotho call s.echo word=again").ends(0, &["again"]);
        vm.run("clotho stop").ok();
        assert_eq!(names("--all"), "theirs");

        start("--rm --name ours", sandbox).ends(0, &["inside"]);
        let status: Value = serde_json::from_str(&vm.run("clotho status --json").ok()).unwrap();
        vm.run(&format!("kill -KILL {}", status["pid"])).ok();
        eventually_within(120, || names("--all"), |names| names == "theirs");

        start("--rm --name theirs", sandbox).ends(1, &["already in use"]);
        vm.run("clotho stop").ok();
        assert_eq!(names(""), "theirs");

        start(&format!("--name kept --cidfile {engine}.id"), sandbox).ends(0, &["inside"]);
        vm.run(&format!("clotho stop && test -s {engine}.id")).ok();
        assert_eq!([names(""), names("--all")], ["theirs", "kept\ntheirs"]);

        if !sandbox {
            let confined = start("--rm", true);
            println!("{}", confined.stderr);
            confined.ends(1, &["clotho mcp sandbox s --off"]);
        }
    }
}
