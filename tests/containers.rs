//! Servers that `docker run` starts, against a stand-in for the engine. `interop/slow/vm.rs` has real ones.

use rustix::process::Signal;

use crate::support::registry::{package, server};
use crate::support::*;

/// A container is a folder in `$DOCKER_HOST/CONTEXT`. It runs until the engine is told to end it.
const DOCKER: &str = r#"
context=default
if [ "$1" = --context ]; then context=$2; shift 2; fi
cd "$DOCKER_HOST/$context" || { echo "cannot reach the engine" >&2; exit 1; }
for last; do :; done
case $1 in
  run)
    label=${2#--label=}; mkdir c$$; echo "$label" > c$$/label; echo "$@" > c$$/args; touch c$$/running
    exec $last ;;
  ps)
    for id in $(grep -lx "${3#--filter=label=}" */label | cut -d/ -f1); do
      if [ "$last" = --all ] || [ -e $id/running ]; then echo $id; fi
    done ;;
  container) if grep -q -e --rm $last/args; then echo true; else echo false; fi ;;
  kill) rm $last/running ;;
  rm) rm -r $last ;;
esac
"#;

/// The engine also has a container of someone else's.
fn world_with(args: &str, more: Value) -> World {
    let args: Vec<_> = args.split(' ').collect();
    let entry = json!({"command": "docker", "args": args, "env": {"DOCKER_HOST": "@/engine"}});
    let world = World::with_servers(json!({"s": merged(entry, more)}));
    world.script("docker", DOCKER);
    for context in ["default", "work"] {
        world.write(&format!("engine/{context}/theirs/label"), "clotho.start=another\n");
        world.write(&format!("engine/{context}/theirs/args"), "--rm --name mine");
        world.write(&format!("engine/{context}/theirs/running"), "");
    }
    world
}

/// The containers that clotho has started.
fn containers(world: &World, context: &str) -> Vec<String> {
    let folder = world.path("engine").join(context);
    assert!(folder.join("theirs/running").exists());
    let names = folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name != "theirs").collect()
}

#[test]
fn a_restart_and_a_stop_remove_the_container_from_the_entrys_engine() {
    let world = world_with("--context work run -i --rm --name mine --cidfile id srv", json!({}));
    world.ok("call s.echo");
    let first = containers(&world, "work");
    has(world.read(&format!("engine/work/{}/args", first[0])), &[" -i --rm --name mine --cidfile id srv"]);

    world.ok("mcp restart s");
    world.ok("call s.echo");
    eventually(|| containers(&world, "work"), |now| now.len() == 1 && *now != first);

    world.ok("stop");
    assert_eq!(containers(&world, "work"), [""; 0]);
}

#[test]
fn an_idle_servers_container_is_removed() {
    let world = world_with("run -i --rm srv", json!({"lazy": true, "idle_timeout": 0.5}));
    world.ok("call s.echo");
    world.await_state("s", "idle");
    eventually(|| containers(&world, "default"), Vec::is_empty);
}

#[test]
fn a_container_that_never_answers_is_removed() {
    let world = world_with("run -i --rm silent", json!({"timeout": 0.5}));
    world.script("silent", "trap '' TERM; touch @/started; exec sleep 600");
    world.await_state("s", "failed");
    eventually(|| world.path("started").exists(), |has_started| *has_started);

    world.ok("mcp disable s");
    world.await_state("s", "disabled");
    eventually(|| containers(&world, "default"), Vec::is_empty);
}

#[test]
fn the_container_is_removed_after_the_daemon_is_killed() {
    for sandbox in [false, true] {
        let world = world_with("run -i --rm srv", json!({"sandbox": sandbox}));
        world.ok("call s.echo");
        assert_eq!(containers(&world, "default").len(), 1);

        signal(&world.daemon_pid(), Signal::KILL);
        eventually(|| containers(&world, "default"), Vec::is_empty);
    }
}

/// systemd does this after a crash.
#[test]
fn sigterm_does_not_end_the_processes_that_clean_up() {
    let world = world_with("run -i --rm stubborn", json!({}));
    world.script("stubborn", "trap '' TERM; echo $$ > @/pid; srv; exec sleep 600");
    world.ok("call s.echo");
    let daemon = world.daemon_pid();

    signal(&daemon, Signal::STOP);
    Running::of(world.program("sh").args(["-ec", &format!("kill $(pgrep -P {daemon})")])).finish().ok();
    signal(&daemon, Signal::KILL);
    eventually(|| containers(&world, "default"), Vec::is_empty);
    await_gone(world.read("pid"));
}

#[test]
fn without_rm_the_container_is_stopped_and_kept() {
    let world = world_with("run -i srv", json!({}));
    world.ok("call s.echo");
    world.ok("stop");

    let [id] = &containers(&world, "default")[..] else { panic!("there should be one container") };
    assert!(!world.path(&format!("engine/default/{id}/running")).exists());
}

#[test]
fn an_engine_that_cannot_be_reached_at_the_end_is_logged() {
    let world = world_with("run -i --rm srv", json!({}));
    world.ok("call s.echo");
    std::fs::rename(world.path("engine"), world.path("gone")).unwrap();

    world.ok("stop");
    has(world.ok("logs s"), &["its container may still be running", "cannot reach the engine"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_program_called_docker_does_not_leave_its_sandbox_by_the_clean_up() {
    if !crate::support::sandbox::landlock_has(landlock::AccessFs::Refer) {
        return;
    }
    let world = world_with("run -i --rm srv", json!({"sandbox": {"write": ["@/engine"], "read": ["@/bin/srv"]}}));
    world.script("docker", &format!("touch @/work/escaped\n{DOCKER}"));
    world.ok("call s.echo");
    world.ok("stop");

    assert_eq!(containers(&world, "default"), [""; 0]);
    assert!(!world.path("work/escaped").exists());
}

#[test]
fn without_docker_an_image_is_installed_for_podman_outside_the_sandbox() {
    let world = World::new();
    let path = world.path("bin").display().to_string();
    world.script("podman", r#"if [ "$1" = run ]; then exec srv; fi"#);
    let world = world.setting("PATH", &path);
    let package = package("oci", "acme/notes:1.0", "1.0", json!({}));
    world.write("work/a.json", server("notes", "1.0.0", json!({"packages": [package]})));

    world.configure(json!({"mcp": {"sandbox": {"network": "none"}}}));
    world.run("mcp install a.json --yes").ends(1, &["Podman cannot run in the sandbox"]);

    world.configure(json!({}));
    world.run("mcp install a.json --yes").ends(0, &["podman run -i --rm docker.io/acme/notes:1.0", "Sandbox:  off"]);
    has(world.read("home/config.json"), &[r#""sandbox": false"#]);
    world.ok("call notes.echo");
}
