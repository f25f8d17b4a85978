//! Skills, and their list in the system prompt.

use crate::skills::system_prompt;
use crate::support::model::Model;
use crate::support::*;

/// Takes a turn with this window, and returns the warnings and the list of skills that the model got.
fn list_for(world: &World, window: usize) -> (String, String) {
    let model = Model::start(world, "openai", []);
    model.set_profile(world, json!({"context_window": window}));
    let outcome = world.run("-p go");
    outcome.ok();

    let prompt = system_prompt(&model, 0);
    let start = prompt.find("Skills are instructions").unwrap_or(prompt.len());
    (outcome.stderr, prompt[start..].into())
}

fn add_skill(world: &World, number: usize, description: &str) {
    world.write(&format!("home/skills/s{number:03}/SKILL.md"), format!("---\ndescription: {description}\n---\n"));
}

/// The warnings, and how many skills the model is told of.
fn used(world: &World) -> (String, usize) {
    let (warnings, list) = list_for(world, 1_000_000);
    (warnings, list.matches("\n- s").count())
}

/// Limit: Skills
#[test]
fn a_folder_has_a_limit_on_its_entries_and_on_its_skills() {
    let world = World::new().capped();
    let add_file = |number: usize| std::fs::write(world.path(&format!("home/skills/file{number}")), "").unwrap();
    for number in 0..200 {
        add_skill(&world, number, "d");
    }
    (200..2000).for_each(add_file);
    assert_eq!(used(&world), (String::new(), 200));

    add_file(2000);
    let (warnings, _) = used(&world);
    has(&warnings, &["limit of 2000 entries"]);
    lacks(warnings, &["200 skills"]);
}

/// Limit: Skills
#[test]
fn a_skills_file_has_a_limit() {
    let world = World::new().capped();
    add_skill(&world, 0, "d");
    let path = "home/skills/s000/SKILL.md";
    let frontmatter = world.read(path);
    world.write(path, format!("{frontmatter}{}", "x".repeat((256 << 10) - frontmatter.len())));
    assert_eq!(used(&world), (String::new(), 1));

    world.write(path, world.read(path) + "x");
    let (warnings, count) = used(&world);
    assert_eq!(count, 0);
    has(warnings, &["limit of 256 KiB"]);
}

/// Limit: The list of skills, for a model
#[test]
fn descriptions_are_cut_once_the_list_passes_its_limit_or_a_tenth_of_the_window() {
    const SKILLS: usize = 40;
    let world = World::new().capped();
    let lengthen_descriptions_by = |total: usize| {
        for number in 0..SKILLS {
            add_skill(&world, number, &"d".repeat(1 + total / SKILLS + usize::from(number < total % SKILLS)));
        }
    };
    lengthen_descriptions_by(0);
    let room = (32 << 10) - list_for(&world, 1_000_000).1.len();

    // At four bytes to a token, 32 KiB is a tenth of 81,920 tokens.
    for (excess, window, is_cut) in [(0, 81_920, false), (0, 81_919, true), (1, 1_000_000, true)] {
        lengthen_descriptions_by(room + excess);
        let (warnings, list) = list_for(&world, window);
        assert_eq!([warnings.contains("descriptions are cut at 250"), list.len() < 32 << 10], [is_cut; 2]);
        assert_eq!(list.matches("\n- s").count(), SKILLS);
    }
}
