//! Archives of the largest size that is taken, and of one byte or one file more. Python's libraries write them.

use crate::bundles::manifest;
use crate::interop::world;
use crate::support::bundle::unpacked;
use crate::support::*;

const MCPB: &str = r##"
import json, os, sys, zipfile
what, amount = sys.argv[1], int(sys.argv[2])
manifest = json.dumps({"name": "notes", "version": "1.0.0", "server": {"type": "binary", "entry_point": "start"}})
start = "#!/bin/sh\nexec srv\n"

def write(zeros, folders=0, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile("a.mcpb", "w", method, compresslevel=1) as archive:
        archive.writestr("manifest.json", manifest)
        archive.writestr("start", start)
        with archive.open("zeros", "w", force_zip64=True) as file:
            for written in range(0, zeros, 1 << 20):
                file.write(bytes(min(1 << 20, zeros - written)))
        for number in range(folders):
            archive.writestr(f"{number}/", "")

if what == "file":
    write(0)
    write(amount - os.path.getsize("a.mcpb"))
    assert os.path.getsize("a.mcpb") == amount
elif what == "unpacked":
    write(amount - len(manifest) - len(start), method=zipfile.ZIP_DEFLATED)
else:
    write(0, folders=amount - 3)
"##;

const ZIL: &str = r#"
import gzip, os, sys, tarfile
what, amount = sys.argv[1], int(sys.argv[2])
with gzip.open("a.zil", "wb", compresslevel=1) as file, tarfile.open(fileobj=file, mode="w") as archive:
    archive.add("manifest.yaml")
    entry = tarfile.TarInfo("more")
    if what == "unpacked":
        entry.size = amount - os.path.getsize("manifest.yaml")
        archive.copybufsize = 1 << 20
        archive.addfile(entry, open("/dev/zero", "rb"))
    else:
        # One folder that is listed again and again counts as many, and spares the disk.
        entry.type, entry.mode = tarfile.DIRTYPE, 0o755
        header = entry.tobuf(tarfile.GNU_FORMAT)
        for _ in range(amount - 1):
            file.write(header)
"#;

fn write_archive(world: &World, script: &str, what: &str, amount: u64) {
    let mut python = world.program("python3");
    Running::of(python.args(["-c", script, what, &amount.to_string()])).finish_within(900).ok();
}

/// Limit: A `.mcpb` file; downloading it
/// Limit: What a `.mcpb` unpacks to
#[test]
#[ignore = "interop"]
fn an_mcpb_at_each_limit_is_installed() {
    for (what, limit, message) in [
        ("file", 512 << 20, "limit of 512 MiB"),
        ("unpacked", 2 << 30, "limit of 2 GiB"),
        ("entries", 100_000, "limit of 100000 files and folders"),
    ] {
        let world = world(json!({})).capped_at(256);
        write_archive(&world, MCPB, what, limit + 1);
        world.spawn("mcp install a.mcpb --yes").finish_within(900).ends(2, &[message]);
        assert!(unpacked(&world).is_empty());

        write_archive(&world, MCPB, what, limit);
        world.spawn("mcp install a.mcpb --yes").finish_within(900).ends(0, &["Installed notes"]);
        assert_eq!(world.ok("call notes.echo"), "{}");
    }
}

/// Limit: A bundle's archive
#[test]
#[ignore = "interop"]
fn a_bundles_archive_at_each_limit_is_unpacked() {
    let world = world(json!({})).capped_at(256);
    world.write("work/manifest.yaml", manifest("name: a, command: srv", ""));

    for (what, limit) in [("unpacked", 4 << 30), ("entries", 1_000_000)] {
        for (amount, code, message) in [(limit, 0, "books"), (limit + 1, 1, "limit of 1000000 files or 4.00 GiB")] {
            write_archive(&world, ZIL, what, amount);
            let deploy = world.spawn("bundle deploy --from a.zil --target kubernetes --image i");
            deploy.finish_within(900).ends(code, &[message]);
        }
    }
}
