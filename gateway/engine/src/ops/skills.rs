//! Operations on skills.

use anyhow::Result;
use clotho_shared::blocking::run_blocking;
use clotho_shared::skills::Skill;
use clotho_shared::wire::{SkillInfo, SkillList};

use super::Operations;
use crate::agent::UNTRUSTED_SKILL;

impl Operations {
    /// The skills of a chat's folder, or else of the client's. Those that can be used come first.
    pub async fn list_skills(&self, chat: Option<&str>) -> Result<SkillList> {
        let session = match chat {
            Some(chat) => self.conversation(chat)?.session.clone(),
            None => self.session().await?.clone(),
        };
        let found = run_blocking(|| session.load_skills());

        let mut skills: Vec<_> = found.usable.iter().map(|skill| describe(skill, None)).collect();
        skills.sort_by(|a, b| a.name.cmp(&b.name));
        skills.extend(found.untrusted.iter().map(|skill| describe(skill, Some(UNTRUSTED_SKILL.into()))));
        for skill in &found.replaced {
            let error = found.named(&skill.name).map(|other| format!("{} has the same name", other.path.display()));
            skills.push(describe(skill, error));
        }
        skills.extend(found.broken.into_iter().map(|broken| SkillInfo {
            name: broken.name,
            description: String::new(),
            path: broken.path.display().to_string(),
            error: Some(broken.cause),
            warnings: Vec::new(),
        }));
        Ok(SkillList { skills, warnings: found.warnings })
    }
}

fn describe(skill: &Skill, error: Option<String>) -> SkillInfo {
    SkillInfo {
        name: skill.name.clone(),
        description: skill.description.clone(),
        path: skill.path.display().to_string(),
        error,
        warnings: skill.warnings.clone(),
    }
}
