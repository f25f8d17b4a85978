//! A Deployment, a Service and an autoscaler. They name a Secret, and hold no value.

use anyhow::Result;
use clotho_shared::bundle::DeployArgs;
use clotho_shared::text::quoted;
use serde_json::json;

use super::context::BuildContext;
use super::dockerfile::{PORT, USER};
use crate::report;

pub(super) fn print(context: &BuildContext, args: &DeployArgs) -> Result<()> {
    let name = context.bundle.name();
    let image = args.image.as_deref().unwrap_or_default();
    // In quotes, a name such as `yes` stays a string. The image goes in last, so that nothing is filled in inside it.
    let objects = include_str!("kubernetes.yaml")
        .replace("{port}", &PORT.to_string())
        .replace("{user}", &USER.to_string())
        .replace("{secret}", &format!("{name}-env"))
        .replace("{name}", &json!(name).to_string())
        .replace("{image}", &json!(image).to_string());
    report::result(&objects);
    if let Some(out) = &args.out {
        std::fs::write(out.join("kubernetes.yaml"), objects)?;
    }

    let path = |path: &Option<std::path::PathBuf>, absent: &str| {
        quoted(&path.as_ref().map_or(absent.into(), |path| path.display().to_string()))
    };
    let variables = Vec::from_iter(context.bundle.variable_names()).join(", ");
    report::note(format_args!(
        "Before you apply that, build the image from the context that --out writes, and store {variables}:\n  \
         docker build --tag {0} {1} && docker push {0}\n  kubectl create secret generic {name}-env --from-env-file {2}",
        quoted(image),
        path(&args.out, "DIR"),
        path(&args.env_file, "FILE"),
    ));
    Ok(())
}
