//! `flow --resume`: where and with what a run goes on, and the command that is suggested for it.

use crate::stored::world_from;
use crate::support::*;
use crate::workflows::{last_run, world};

/// Runs the first resume command in a message, through a shell that is in another folder and has no `CLOTHO_HOME`.
pub(crate) fn paste(world: &World, message: &str) -> Outcome {
    let command = message.split('`').find(|part| part.contains("clotho flow --resume ")).expect(message);
    world.script("clotho", &format!("exec {} \"$@\"", executable()));
    world.write("elsewhere/.keep", "");
    let mut shell = world.program("sh");
    Running::of(shell.args(["-c", command]).current_dir(world.path("elsewhere")).env_remove("CLOTHO_HOME")).finish()
}

#[test]
fn the_suggested_command_resumes_from_another_folder_with_the_runs_folder_inputs_and_flags() {
    let world = World::new();
    world.write("work/it's mine.json", json!({"mcpServers": {"s": fixture(json!({}))}}));
    world.write(
        "work/w.yaml",
        "name: w\ninputs: {name: nobody}\nsteps:\n- {id: wait, tool: bash, arguments: {command: cat go}}\n\
         - {id: echo, dependsOn: [wait], tool: s.echo, arguments: {name: '{{ inputs.name }}'}}\n\
         - {id: save, dependsOn: [echo], tool: write, arguments: {path: out, content: '{{ steps.echo.content }}'}}",
    );
    let flags = r#"--mcp-config "it's mine.json" --allow s --allow write --allow 'bash(cat *)' --model openai/m"#;
    let failed = world.run(&format!("flow w.yaml --input name=you {flags}"));
    failed.ends(1, &["--model openai/m", "--allow 'bash(cat *)'"]);

    let id = last_run(&world)["id"].as_str().unwrap().to_owned();
    let folder = format!("Folder: {}", world.path("work").canonicalize().unwrap().display());
    world.run(&format!("runs {id}")).ends(0, &[&folder, r#"name = "you""#, "Error: the step wait failed", "--allow s"]);
    world.run(&format!("flow --resume {id}")).ends(2, &["without flags that it had before: --mcp-config"]);
    world.run(&format!("flow --resume {id} --input name=me {flags}")).ends(2, &["began with the input name=you"]);

    world.write("work/go", "");
    paste(&world, &failed.stderr).ok();
    assert_eq!((world.read_json("work/out"), world.path("elsewhere/out").exists()), (json!({"name": "you"}), false));
}

#[test]
fn a_resumed_run_has_the_servers_of_its_own_project_and_needs_its_folder() {
    let world = World::new();
    world.write("work/.mcp.json", json!({"mcpServers": {"project": fixture(json!({}))}}));
    world.write(
        "w.yaml",
        "name: w\nsteps: [{id: a, tool: read, arguments: {path: go}}, {id: b, dependsOn: [a], tool: project.echo}]",
    );
    world.ok("trust");
    let failed = world.run("flow @/w.yaml --allow project");
    world.write("work/go", "");

    std::fs::rename(world.path("work"), world.path("moved")).unwrap();
    paste(&world, &failed.stderr).ends(1, &["/work, which is gone"]);
    std::fs::rename(world.path("moved"), world.path("work")).unwrap();
    assert_eq!(paste(&world, &failed.stderr).ok(), "{}");
}

#[test]
fn ctrl_c_cancels_a_run_and_says_how_to_resume_it() {
    for flag in ["", "--no-daemon"] {
        let world =
            world("steps: [{id: a, tool: bash, arguments: {command: 'echo -n a >> log; [ -e go ] || sleep 600'}}]");
        let running = world.spawn(&format!("flow w.yaml {flag}"));
        eventually(|| world.read("work/log"), |log| log == "a");
        running.await_output("… a");
        running.interrupt();
        let interrupted = running.finish();
        interrupted.ends(130, &["That repeats a, whose outcome is unknown"]);
        assert_eq!(last_run(&world)["status"], "cancelled");

        world.write("work/go", "");
        paste(&world, &interrupted.stderr).ok();
        assert_eq!(world.read("work/log"), "aa");
    }
}

#[test]
fn a_run_that_recorded_no_folder_does_not_resume_in_an_unlikely_one() {
    let (_remote, world) = world_from("version-1");
    world.write(
        "work/sample.yaml",
        "name: sample\nsteps: [{id: b, tool: write, arguments: {path: out, content: '{{ run.date }}'}}]",
    );
    world.run("runs fedc -f").ends(1, &["no luck", "--resume fedcba987654` resumes it from the folder where it began"]);

    let resume_in = |folder: &str, line: &str| world.run_with(line, |command| command.current_dir(world.path(folder)));
    world.write("elsewhere/.keep", "");
    for folder in ["elsewhere", ""] {
        resume_in(folder, "flow --resume fedc --yolo").ends(2, &["did not record its folder", "sample.yaml --resume"]);
    }
    resume_in("elsewhere", "flow @/work/sample.yaml --resume fedc --yolo").ends(0, &["so it resumes in", "elsewhere"]);
    assert_eq!(world.read("elsewhere/out"), world.json("runs fedc --json")["date"]);
    has(world.read("elsewhere/out"), &["2026-12-2"]);
}

#[test]
fn a_run_that_recorded_no_folder_does_not_resume_above_the_repository_of_its_file() {
    let world = world("");
    world.write("work/web/.git/HEAD", "");
    world.write("work/web/flows/w.yaml", "name: w\nsteps: [{id: a, tool: write, arguments: {path: out, content: x}}]");
    let file = world.path("work/web/flows/w.yaml");
    let header = json!({"version": 2, "workflow": "w", "file": file, "started": "2026-12-01T00:00:00Z"});
    world.write("home/runs/abc.jsonl", format!("{header}\n"));

    world.run("flow --resume abc").ends(2, &["did not record its folder"]);
    world.run_with("flow --resume abc", |command| command.current_dir(world.path("work/web"))).ok();
    assert_eq!(world.read("work/web/out"), "x");
}

#[test]
fn a_stored_run_has_its_folder_date_inputs_and_answer() {
    let (_remote, world) = world_from("version-2");
    world.run("runs 8765").ends(0, &["Job: nightly", "`clotho jobs run nightly`"]);
    let followed = world.run("runs 7654 -f");
    followed.ends(1, &["for web", "was resumed", "cancelled", "--allow write --input token=SECRET"]);

    world.write(
        "work/sample.yaml",
        "name: sample\ninputs: [repo, token]\n\
         steps: [{id: b, tool: write, arguments: {path: out, content: '{{ inputs.repo }} {{ run.date }}'}}]",
    );
    paste(&world, &followed.stderr).ends(2, &["`token` is secret"]);
    paste(&world, &followed.stderr.replace("=SECRET", "=t")).ok();
    assert_eq!(world.read("work/out"), "web 2026-12-31");
}
