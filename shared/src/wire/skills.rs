//! The listing of skills.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ListSkills {}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct SkillList {
    pub skills: Vec<SkillInfo>,
    /// Problems that belong to no one skill.
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SkillInfo {
    pub name: String,
    pub description: String,
    pub path: String,
    /// Why it is not used.
    pub error: Option<String>,
    pub warnings: Vec<String>,
}

impl SkillList {
    pub fn usable(&self) -> impl Iterator<Item = &SkillInfo> {
        self.skills.iter().filter(|skill| skill.error.is_none())
    }

    /// One line for each thing that is wrong.
    pub fn problems(&self) -> Vec<String> {
        let mut problems = self.warnings.clone();
        for SkillInfo { path, error, warnings, .. } in &self.skills {
            problems.extend(error.iter().map(|error| format!("{path} is not used: {error}")));
            problems.extend(warnings.iter().map(|warning| format!("{path}: {warning}")));
        }
        problems
    }
}
