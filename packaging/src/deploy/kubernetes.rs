//! A Deployment, a Service and an autoscaler, which hold no value, and the Secret that they name.

use std::path::{Path, PathBuf};

use anyhow::Result;
use base64::prelude::*;
use clotho_shared::bundle::DeployArgs;
use clotho_shared::text::quoted;
use serde_json::{Value, json};

use super::context::BuildContext;
use super::dockerfile::{PORT, USER};
use super::{check_name_length, deployed_variables};
use crate::bundle::Bundle;
use crate::report;

/// A Service's name is a DNS label.
const MAX_NAME: usize = 63;

pub(super) fn print(context: &BuildContext, args: &DeployArgs) -> Result<()> {
    check_name_length(&context.bundle, "Kubernetes", MAX_NAME)?;
    let name = context.bundle.name();
    let image = args.image.as_deref().unwrap_or_default();
    // In quotes, a name such as `yes` stays a string. The image goes in last, so that nothing is filled in inside it.
    let objects = include_str!("kubernetes.yaml")
        .replace("{port}", &PORT.to_string())
        .replace("{user}", &USER.to_string())
        .replace("{secret}", &secret_name(&context.bundle))
        .replace("{name}", &json!(name).to_string())
        .replace("{image}", &json!(image).to_string());
    report::result(&objects);
    if let Some(out) = &args.out {
        std::fs::write(out.join("kubernetes.yaml"), objects)?;
    }

    report::note(next_steps(context, image, args));
    Ok(())
}

fn next_steps(context: &BuildContext, image: &str, args: &DeployArgs) -> String {
    let word = |path: &Path| quoted(&path.display().to_string());
    let word_or = |path: &Option<PathBuf>, absent: &str| path.as_deref().map_or(absent.into(), word);
    let variables = Vec::from_iter(context.bundle.variable_names()).join(", ");
    let image = quoted(image);
    let platform = context.platform_flag().map(|flag| format!(" {flag}")).unwrap_or_default();
    let folder = word_or(&args.out, "DIR");
    let env_file = word_or(&args.env_file, "FILE");
    let source = match &args.from {
        Some(from) => format!("--from {}", quoted(from)),
        None => word(&args.folder.path()),
    };

    // Without --server-side, kubectl would keep a second copy of the values in an annotation.
    format!(
        "Before you apply that, build the image from the context that --out writes, and store {variables}:\n  \
         docker build --tag {image}{platform} {folder} && docker push {image}\n  \
         clotho bundle deploy {source} --env-file {env_file} --print-secret | kubectl apply --server-side -f -"
    )
}

/// kubectl's own `--from-env-file` would keep a value's quotes and comment, and refuse `export`.
pub(super) fn print_secret(bundle: &Bundle, args: &DeployArgs) -> Result<()> {
    let variables = deployed_variables(bundle, args)?;
    let data: Value = variables.iter().map(|(name, value)| (name, BASE64_STANDARD.encode(value))).collect();
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": secret_name(bundle)}, "data": data});
    report::json(&secret);
    Ok(())
}

fn secret_name(bundle: &Bundle) -> String {
    format!("{}-env", bundle.name())
}
