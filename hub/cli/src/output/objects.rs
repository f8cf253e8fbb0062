//! Kubernetes objects, printed so that `kubectl apply -f -` takes them.

use anyhow::Result;
use serde_json::{Value, json};

use super::{json::escape, write, yaml};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Yaml,
    Json,
}

#[derive(clap::Args)]
pub struct ObjectFormat {
    /// How to print the objects; JSON is a v1 List
    #[arg(short = 'o', long = "output", default_value = "yaml")]
    format: Format,
}

impl ObjectFormat {
    pub fn print(&self, objects: &[Value]) -> Result<()> {
        let text = match self.format {
            Format::Yaml => yaml::documents(objects),
            Format::Json => {
                escape(&format!("{:#}\n", json!({"apiVersion": "v1", "kind": "List", "items": objects})))
            }
        };
        write(&text).map(drop)
    }
}
