//! `deploy` and `serve --docker`, with stand-ins for `gcloud` and `docker` that record how they are run.

use std::process::Command;

use base64::prelude::*;

use crate::bundles::{ARCHIVE, project};
use crate::replicas::{await_ready, call};
use crate::support::*;

const DEPLOY: &str = "deploy --project p --region r --env-file prod.env";

fn world(more: &str) -> World {
    let world = project(more);
    world.write(
        "work/prod.env",
        "LEDGER_KEY=planted-key\nCLOTHO_TOKEN=planted-token\nREGION='a, \"b\"'\nOTHER=planted-other",
    );
    world
}

fn assert_no_secret_in(world: &World, folder: &str) {
    let found =
        Command::new("grep").args(["-rl", "--exclude=clotho", "planted"]).arg(world.path(folder)).output().unwrap();
    assert_eq!(found.status.code(), Some(1));
    assert_eq!(String::from_utf8(found.stdout).unwrap(), String::new());
}

#[test]
fn gcloud_gets_secrets_only_on_stdin() {
    let world = world("");
    world.script(
        "gcloud",
        r#"echo "$@" >> @/commands
case "$*" in
  projects*) echo 123 ;;
  'secrets describe books-LEDGER_KEY'*) exit 1 ;;
  *--data-file=-*) cat >> @/stored ;;
  'run deploy'*) while [ "$1" != --source ]; do shift; done; cp -r "$2" @/context; cp "$4" @/variables ;;
esac"#,
    );

    world.ok(DEPLOY);
    let expected = [
        "secrets create books-LEDGER_KEY --data-file=-",
        "secrets versions add books-CLOTHO_TOKEN --data-file=-",
        "--member serviceAccount:123-compute@",
        "run deploy books --region r --port 8080",
        "--set-secrets=CLOTHO_TOKEN=books-CLOTHO_TOKEN:latest,LEDGER_KEY=books-LEDGER_KEY:latest",
    ];
    has(world.read("commands"), &expected);
    lacks(world.read("commands"), &["planted", "unauthenticated"]);
    assert_eq!(world.read("stored"), "planted-tokenplanted-key");
    assert_eq!(world.read_json("variables"), json!({"REGION": "a, \"b\""}));
    assert_no_secret_in(&world, "context");

    world.write("work/prod.env", "");
    world.run(DEPLOY).ends(2, &["LEDGER_KEY", "--env-file"]);
    world.run(&format!("{DEPLOY} --binary manifest.yaml")).ends(2, &["not a Linux executable"]);
}

#[test]
fn a_dry_run_leaves_a_context_whose_start_command_serves() {
    let dependencies = "{name: tsx, type: npm-global, version: 4.1}, {name: httpx, type: pip, version: '>=0.2'}, \
                        {name: gh, type: apt-gh}, {name: nodejs, type: apt-nodesource, version: 24}, {name: jq, type: apt}";
    let world =
        world(&format!("    host_dependencies: [nodejs, git]\n  runtime: {{dependencies: [{dependencies}]}}\n"));

    let shown = world.ok(&format!("{DEPLOY} --dry-run --out out"));
    has(&shown, &["USER 10001", "gcloud secrets create", "gcloud run deploy books"]);
    lacks(shown, &["planted"]);
    assert_no_secret_in(&world, "work/out");

    let dockerfile = world.read("work/out/Dockerfile");
    let steps = ["ca-certificates curl git jq ", "setup_24.x", "recommends gh", "'httpx>=0.2'", "tsx@4.1", "USER"];
    assert!(steps.map(|step| dockerfile.find(step).expect(&dockerfile)).is_sorted());

    let start: Vec<String> = serde_json::from_str(dockerfile.split_once("CMD ").unwrap().1).unwrap();
    let mut command = Command::new(world.path("work/out").join(&start[0]));

    // As it is written, it would listen beyond loopback.
    command
        .args(start[1..].iter().map(|word| word.replace("0.0.0.0", "127.0.0.1")))
        .current_dir(world.path("work/out"));
    command.env_clear().envs(&world.env).envs([("PORT", "0"), ("LEDGER_KEY", "k"), ("CLOTHO_TOKEN", "planted-token")]);
    let replica = Running::of(&mut command);
    has(call(&await_ready(&replica), "ledger__info", json!({})), &["out/app/tools/ledger/dist/run.sh"]);
    world.run(&format!("{DEPLOY} --dry-run --out out")).ends(2, &["is not empty"]);
}

#[test]
fn kubernetes_gets_a_deployment_a_service_and_an_autoscaler() {
    let world = world("");

    world.ok("pack");
    let printed =
        world.ok(&format!("deploy --from {ARCHIVE} --target kubernetes --image 'r/i:1\nkind: x' --env-file prod.env"));
    lacks(&printed, &["planted"]);

    let objects: Vec<Value> =
        printed.split("---\n").map(|text| clotho_shared::yaml::parse("out".as_ref(), text).unwrap()).collect();
    assert_eq!(
        Vec::from_iter(objects.iter().map(|object| &object["kind"])),
        ["Deployment", "Service", "HorizontalPodAutoscaler"]
    );

    let container = &objects[0]["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["image"], "r/i:1\nkind: x");
    assert_eq!(
        ["readinessProbe", "livenessProbe"].map(|probe| &container[probe]["httpGet"]["path"]),
        ["/readyz", "/healthz"]
    );

    let restricted = json!({
        "runAsNonRoot": true,
        "runAsUser": 10001,
        "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    });
    assert_eq!(container["securityContext"], restricted);
}

#[test]
fn the_advised_command_gives_kubectl_the_parsed_values_and_no_others() {
    let world = world("");
    world.write("work/my.env", "export LEDGER_KEY=\"one\\ntwo\" # note\nCLOTHO_TOKEN='planted-token'\nOTHER=1");
    world.script("kubectl", "cat > @/applied");
    std::os::unix::fs::symlink(executable(), world.path("bin/clotho")).unwrap();
    world.ok("pack");

    for source in [".", &format!("--from {ARCHIVE}")] {
        let advice = world.run(&format!("deploy {source} --target kubernetes --image i --env-file my.env")).stderr;
        let mut shell = Command::new("sh");
        shell.args(["-c", advice.lines().last().unwrap()]).env_clear().envs(&world.env).current_dir(world.path("work"));
        Running::of(&mut shell).finish().ok();

        let values = [("CLOTHO_TOKEN", "planted-token"), ("LEDGER_KEY", "one\ntwo"), ("REGION", "eu")];
        let data = Value::from_iter(values.map(|(name, value)| (name, BASE64_STANDARD.encode(value))));
        assert_eq!(
            world.read_json("applied"),
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "books-env"}, "data": data})
        );
    }

    world.run("deploy --print-secret").ends(2, &["LEDGER_KEY", "--env-file"]);
    world.run("deploy --print-secret --env-file my.env --dry-run").ends(2, &["--dry-run"]);
}

#[test]
fn cloud_run_probes_routes_that_a_replica_answers_and_google_does_not_reserve() {
    let world = world("").setting("PORT", "0").setting("LEDGER_KEY", "k").setting("CLOTHO_TOKEN", "planted-token");
    let shown = world.ok(&format!("{DEPLOY} --dry-run"));
    let replica = world.spawn("serve");
    let url = await_ready(&replica).url;

    for (probe, path) in [("startup", "/ready"), ("liveness", "/health")] {
        has(&shown, &[&format!("--{probe}-probe=httpGet.path={path},")]);
        assert_eq!(web::get(&url.replace("/mcp", path)).0, 200);
    }
}

/// Limit: A deployed bundle's name
#[test]
fn a_name_that_the_platform_would_refuse_is_refused_first() {
    let world = world("").capped();
    let manifest = world.read("work/manifest.yaml");

    for (command, limit) in [(&*format!("{DEPLOY} --dry-run"), 49), ("deploy --target kubernetes --image i", 63)] {
        world.write("work/manifest.yaml", manifest.replace("books", &"b".repeat(limit)));
        world.ok(command);
        world.write("work/manifest.yaml", manifest.replace("books", &"b".repeat(limit + 1)));
        world.run(command).ends(2, &[&format!("at most {limit} characters"), "metadata.name"]);
    }
}

#[test]
fn docker_gets_variables_by_name() {
    let world = project("");
    world.write("work/.env.local", "LEDGER_KEY=planted-key\nCLOTHO_TOKEN=planted-token");
    world.script(
        "docker",
        r#"echo "$@" >> @/commands; if [ $1 = build ]; then cp -r "$4" @/context; else echo "$LEDGER_KEY"; fi"#,
    );

    assert_eq!(world.ok("serve --docker --port 9"), "planted-key");
    let run = "run --rm --init --publish 127.0.0.1:9:8080 --env CLOTHO_TOKEN --env LEDGER_KEY --env REGION books:0.1.0";
    has(world.read("commands"), &["build --tag books:0.1.0", run]);
    assert_no_secret_in(&world, "context");
}

#[test]
fn an_image_is_built_for_the_architecture_of_its_executable() {
    let (machine, platform) = if cfg!(target_arch = "x86_64") { (0xb7, "arm64") } else { (0x3e, "amd64") };
    let flag = format!("--platform=linux/{platform}");
    let world = project("").setting("LEDGER_KEY", "k").setting("CLOTHO_TOKEN", "t");
    std::fs::write(world.path("foreign"), [b"\x7fELF".as_slice(), &[0; 14], &[machine, 0]].concat()).unwrap();
    world.script("docker", r#"echo "$@""#);

    let commands = world.ok("serve --docker --binary @/foreign");
    assert_eq!(Vec::from_iter(commands.lines().map(|line| line.contains(&flag))), [true, true]);
    world.run("deploy --target kubernetes --image i --binary @/foreign").ends(0, &[&format!("--tag i {flag} DIR")]);
}

#[test]
fn a_deployment_gets_the_trace_variables_of_its_file_and_a_container_those_of_the_shell() {
    let world = world("").setting("OTEL_SERVICE_NAME", "desk");
    let variables =
        "\nOTEL_EXPORTER_OTLP_ENDPOINT=https://collector.invalid\nOTEL_EXPORTER_OTLP_HEADERS=k=planted-header";
    world.write("work/prod.env", world.read("work/prod.env") + variables);

    let commands = world.ok(&format!("{DEPLOY} --dry-run --out @/out"));
    has(&commands, &["=books-OTEL_EXPORTER_OTLP_ENDPOINT:latest", "=books-OTEL_EXPORTER_OTLP_HEADERS:latest"]);
    lacks(commands + &world.read("out/variables.yaml"), &["OTEL_SERVICE_NAME", "planted"]);
    assert_no_secret_in(&world, "out");

    world.write("work/.env.local", world.read("work/prod.env"));
    world.script("docker", r#"echo "$@""#);
    has(world.ok("serve --docker"), &["--env OTEL_EXPORTER_OTLP_HEADERS --env OTEL_SERVICE_NAME"]);
}
