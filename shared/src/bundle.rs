//! The commands about bundles, and what `serve` hands from `packaging` to the gateway.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};

use crate::Secret;
use crate::bundle_agent::ReplicaAgent;
use crate::config::Config;
use crate::variables::Environment;

/// The variable that holds the bearer token of a served bundle.
pub const TOKEN_VARIABLE: &str = "CLOTHO_TOKEN";

#[derive(Debug, Subcommand)]
pub enum BundleCommand {
    /// Check a bundle's manifest.yaml
    Validate(Inspection),
    /// Check a bundle for security risks
    Audit(Inspection),
    /// Write a bundle's archive, dist/NAME-VERSION.zil
    Pack {
        #[command(flatten)]
        project: ProjectFolder,
        /// Where to write it, instead of dist
        #[arg(long, short, alias = "output-dir", value_name = "DIR")]
        out: Option<PathBuf>,
        /// Accepted for compatibility with Zil; clotho runs no evals
        #[arg(long)]
        skip_evals: bool,
    },
    /// Send an archive to an OCI registry, as REGISTRY/NAME:VERSION
    Push {
        archive: PathBuf,
        /// A host, and any path under it
        #[arg(long)]
        registry: String,
    },
    /// Fetch an archive from an OCI registry
    Pull {
        /// REGISTRY/NAME:VERSION, or REGISTRY/NAME@DIGEST
        reference: String,
        /// Where to write it
        #[arg(long, short, alias = "output-dir", alias = "output", value_name = "DIR", default_value = ".")]
        out: PathBuf,
    },
    /// Serve a bundle's servers and agent over HTTP, as one of many replicas
    Serve(ServeArgs),
    /// Deploy a bundle to Cloud Run, or print it for Kubernetes
    Deploy(DeployArgs),
}

#[derive(Debug, Args)]
pub struct ProjectFolder {
    /// The folder with manifest.yaml [default: .]
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
    /// The same folder, as the flag that Zil uses
    #[arg(long, hide = true, conflicts_with = "folder")]
    project_dir: Option<PathBuf>,
}

impl ProjectFolder {
    pub fn path(&self) -> PathBuf {
        self.folder.clone().or_else(|| self.project_dir.clone()).unwrap_or_else(|| ".".into())
    }
}

#[derive(Debug, Args)]
pub struct Inspection {
    #[command(flatten)]
    pub project: ProjectFolder,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, Args)]
pub struct ServeArgs {
    #[arg(value_name = "DIR | ARCHIVE", default_value = ".")]
    pub bundle: PathBuf,
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1", value_parser = parse_host)]
    pub host: IpAddr,
    /// [default: the variable PORT, else 8080]
    #[arg(long)]
    pub port: Option<u16>,
    /// Do not require a bearer token; allowed only on loopback
    #[arg(long, conflicts_with = "docker")]
    pub http_no_auth: bool,
    /// Build the bundle's Docker image and run it
    #[arg(long)]
    pub docker: bool,
    /// The Linux build of clotho for the image, instead of this one
    #[arg(long, value_name = "PATH", requires = "docker")]
    pub binary: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub struct DeployArgs {
    #[command(flatten)]
    pub folder: ProjectFolder,
    /// Deploy this archive or registry reference instead of a folder
    #[arg(long, value_name = "ARCHIVE | REF", conflicts_with_all = ["folder", "project_dir"])]
    pub from: Option<String>,
    #[arg(long, value_enum, default_value_t)]
    pub target: Platform,
    /// The Google Cloud project
    #[arg(long)]
    pub project: Option<String>,
    /// The Cloud Run region
    #[arg(long)]
    pub region: Option<String>,
    /// Let callers reach Cloud Run with the bearer token alone, and no Google identity
    #[arg(long)]
    pub allow_unauthenticated: bool,
    /// The image that Kubernetes runs
    #[arg(long, value_name = "REF", required_if_eq("target", "kubernetes"))]
    pub image: Option<String>,
    /// Values for the manifest's variables and CLOTHO_TOKEN; they override the environment
    #[arg(long, value_name = "FILE")]
    pub env_file: Option<PathBuf>,
    /// The Linux build of clotho for the image, instead of this one
    #[arg(long, value_name = "PATH")]
    pub binary: Option<PathBuf>,
    /// Print the Dockerfile and the commands without running them
    #[arg(long)]
    pub dry_run: bool,
    /// Keep the build context in this new folder
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Print only the Kubernetes Secret with the variables' values, to pipe to kubectl
    #[arg(long, conflicts_with_all = ["dry_run", "out", "project", "region"])]
    pub print_secret: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Platform {
    #[default]
    CloudRun,
    Kubernetes,
}

/// A bundle that is ready to be served.
pub struct Replica {
    pub config: Config,
    pub env: Environment,
    pub address: SocketAddr,
    /// Without this or the config's `http.oauth`, requests need no token.
    pub token: Option<Secret>,
    pub agent: Option<ReplicaAgent>,
}

fn parse_host(text: &str) -> Result<IpAddr, &'static str> {
    text.replace("localhost", "127.0.0.1").parse().map_err(|_| "expected an address, such as 0.0.0.0")
}
