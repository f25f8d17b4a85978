//! The checks of a document's expressions and templates.

use std::collections::BTreeSet;

use clotho_shared::text::{did_you_mean, one_line};
use clotho_shared::yaml::{Severity, Spanned};
use serde_json::Value;

use super::check::{Checker, Visible};
use super::document::{Step, Text};
use crate::pipeline;
use crate::workflow::expression::names::{self, Names};
use crate::workflow::expression::{Expression, bash_command, prose, template};

const NO_TEMPLATE: &str = "a pipeline takes no template; put it in `arguments`, and write $name here";

impl Checker<'_> {
    pub(super) fn check_pipeline(&mut self, script: &Text) {
        if let Some(found) = prose::placeholders(&script.value).find(|found| !found.may_be_foreign) {
            self.report_braces(script, found.written, NO_TEMPLATE);
        }
        if script.value.contains("{{ steps.") {
            self.findings.error(script, NO_TEMPLATE);
        } else if let Err(error) = pipeline::parse(&script.value) {
            self.findings.error(script, format!("in this pipeline, {}", error.located_in(&script.value)));
        }
    }

    pub(super) fn check_arguments(&mut self, step: &Step, arguments: &Spanned<Value>, visible: &Visible) {
        if step.tool.is_none() && step.pipe.is_none() && step.include.is_none() {
            return self.findings.error(arguments, "`arguments` needs a `tool`, a `pipe` or an `include`");
        }
        if !arguments.value.is_object() {
            return self.findings.error(arguments, "`arguments` must be a mapping");
        }
        let templates = match template::templates(&arguments.value) {
            Ok(templates) => templates,
            Err(error) => return self.findings.error(arguments, error),
        };

        for template in templates {
            if template.follows_dollar {
                let warning = template::dollar_warning(template.written);
                self.findings.report_part(Severity::Warning, arguments, template.written, warning);
            }
            for (severity, problem) in self.problems_of(template.source, visible, Severity::Error) {
                self.findings.report_part(severity, arguments, template.written, problem);
            }
        }
    }

    /// A `condition`, an `until` or a `forEach`, which zenflow lets name any step.
    pub(super) fn check_bare_expression<T>(&mut self, at: &Spanned<T>, source: &str, visible: &Visible) {
        for (severity, problem) in self.problems_of(source, visible, Severity::Warning) {
            self.findings.report_part(severity, at, "", problem);
        }
    }

    pub(super) fn check_bash_commands(&mut self) {
        let steps = self.document.all_steps();
        let bash_steps = steps.filter(|step| step.tool.as_ref().is_some_and(|tool| tool.value == bash_command::TOOL));
        for arguments in bash_steps.filter_map(|step| step.arguments.as_ref()) {
            if let Err(error) = bash_command::check(&arguments.value) {
                self.findings.report_part(Severity::Error, arguments, &error.template, &error);
            }
        }
    }

    pub(super) fn check_prose(&mut self, text: &Text) {
        for found in prose::placeholders(&text.value) {
            let problem = match found.variable {
                _ if !found.is_plain => Some(prose::ONLY_PLAIN.into()),
                "run" => names::check_run_field(found.field),
                _ if self.inputs.has(found.field) => None,
                _ if self.inputs.are_declared => Some(self.inputs.describe_unknown(found.field)),
                _ => {
                    self.inputs.add_undeclared(found.field, false);
                    Some("the input is not under `inputs`, so it is filled only if it is given".into())
                }
            };

            if found.may_be_foreign && problem.is_none() && self.inputs.are_declared {
                let warning = template::dollar_warning(found.written);
                self.findings.report_part(Severity::Warning, text, found.written, warning);
            }
            let Some(problem) = problem.filter(|_| !found.may_be_foreign) else { continue };
            self.report_braces(text, found.written, &format!("in `{}`, {problem}", one_line(found.written, 80)));
        }

        if self.inputs.are_declared {
            for written in prose::near_misses(&text.value, |word| self.inputs.has(word)) {
                self.findings.report_part(Severity::Warning, text, written, prose::unfilled_warning(written));
            }
        }
    }

    /// Outside `arguments`, braces may be meant as they are, unless the workflow declares inputs.
    fn report_braces(&mut self, at: &Text, written: &str, message: &str) {
        let severity = if self.inputs.are_declared { Severity::Error } else { Severity::Warning };
        self.findings.report_part(severity, at, written, message);
    }

    /// `if_not_ended` is how to report a step that may not have ended by then.
    fn problems_of(&mut self, source: &str, visible: &Visible, if_not_ended: Severity) -> Vec<(Severity, String)> {
        let expression = Expression::new(source);
        let names = match expression.names() {
            Ok(names) => names,
            Err(error) => return vec![(Severity::Error, error.to_string())],
        };

        let errors = names.problems(&visible.variables).into_iter().map(|error| (Severity::Error, error));
        let mut problems: Vec<_> = errors.collect();
        problems.extend(expression.warnings().map(|warning| (Severity::Warning, warning)));
        problems.extend(names.fields_of("inputs").filter_map(|name| self.use_input(name)));
        problems.extend(self.problems_with_steps(&expression, &names, visible, if_not_ended));
        problems
    }

    fn use_input(&mut self, name: &str) -> Option<(Severity, String)> {
        if self.inputs.are_declared {
            return (!self.inputs.has(name)).then(|| (Severity::Error, self.inputs.describe_unknown(name)));
        }
        let warning = format!("the input `{name}` is not under `inputs`, so it is required, as text");
        self.inputs.add_undeclared(name, true).then_some((Severity::Warning, warning))
    }

    fn problems_with_steps(
        &self,
        expression: &Expression,
        names: &Names,
        visible: &Visible,
        if_not_ended: Severity,
    ) -> Vec<(Severity, String)> {
        let ids: BTreeSet<_> = self.document.all_steps().map(|step| step.id.value.as_str()).collect();
        let unknown: BTreeSet<_> = names.fields_of("steps").filter(|id| !ids.contains(id)).collect();

        let mut problems = Vec::new();
        for id in &unknown {
            let hint = did_you_mean(id, ids.iter().copied());
            problems.push((Severity::Error, format!("there is no step `{}`{hint}", one_line(id, 80))));
        }
        for id in expression.steps.iter().map(String::as_str) {
            if !unknown.contains(id) && !visible.steps.contains(&id) {
                let message = format!("`steps.{id}` is not a step that this one waits for; add it to `dependsOn`");
                problems.push((if_not_ended, message));
            }
        }
        problems
    }
}
