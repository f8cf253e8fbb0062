//! Runs the templates of one rendering: gives each its seed, and keeps account of what all cost and read.

use std::collections::BTreeMap;

use bytes::Bytes;
use keyfleet_api::Invalid;
use keyfleet_template::{Budget, Cluster, Context, Template, Usage};
use ring::hmac;

const MAX_WORK_BYTES: usize = 32 << 20;
/// What a key, list item or map entry is taken to cost, apart from its text.
pub(crate) const ITEM_BYTES: usize = 32;

/// Keys and secret values.
pub(crate) type Data = BTreeMap<String, Bytes>;

/// What a template sees as `.`.
pub(crate) struct Root {
    pub data: Data,
    /// Stands for `data` in seeds, so that it is hashed once for any number of templates.
    digest: hmac::Tag,
}

/// A parsed template.
pub(crate) struct Program<'a> {
    field: &'a str,
    template: Template,
    /// Stands for its place and source in seeds.
    digest: hmac::Tag,
    pub missing_key_is_error: bool,
}

pub(crate) struct Runner {
    key: hmac::Key,
    now: jiff::Timestamp,
    cluster: Cluster,
    usage: Usage,
    budget: Budget,
    /// Bytes handled outside the template engine, which has `budget`.
    work: usize,
}

impl Runner {
    pub fn new(seed: &[u8; 32], now: jiff::Timestamp, cluster: Cluster) -> Self {
        let key = hmac::Key::new(hmac::HMAC_SHA256, seed);
        Self { key, now, cluster, usage: Usage::default(), budget: Budget::default(), work: 0 }
    }

    pub fn usage(&self) -> &Usage {
        &self.usage
    }

    /// Starts the account anew, for a caller that asks what each template read.
    pub fn take_usage(&mut self) -> Usage {
        std::mem::take(&mut self.usage)
    }

    /// Records the read, whether or not the cluster has the variable.
    pub fn cluster_variable(&mut self, name: &str) -> Option<&str> {
        self.usage.cluster.record_variable(name);
        self.cluster.variables.get(name).map(String::as_str)
    }

    /// Pays for handling `bytes` on behalf of `field`.
    pub fn charge(&mut self, field: &str, bytes: usize) -> Result<(), Invalid> {
        self.work = self.work.saturating_add(bytes).saturating_add(ITEM_BYTES);
        if self.work > MAX_WORK_BYTES {
            let limit = MAX_WORK_BYTES >> 20;
            let cause = format!("the values, rewrites, templates and paths exceed the limit of {limit} MiB");
            return Err(Invalid::new(field, cause));
        }
        Ok(())
    }

    pub fn root(&self, data: Data) -> Root {
        let digest = self.digest("data", data.iter().flat_map(|(key, value)| [key.as_bytes(), value]));
        Root { data, digest }
    }

    /// `field` is the template's place in the spec. It goes into the seed, so it must never be respelled.
    pub fn parse<'a>(&mut self, field: &'a str, source: &[u8]) -> Result<Program<'a>, Invalid> {
        self.charge(field, source.len())?;
        let template = Template::parse(source).map_err(|error| Invalid::new(field, error.to_string()))?;
        let digest = self.digest("template", [field.as_bytes(), source]);
        Ok(Program { field, template, digest, missing_key_is_error: true })
    }

    pub fn execute(&mut self, program: &Program<'_>, root: &Root) -> Result<Vec<u8>, Invalid> {
        let seed = self.seed(program, root);
        self.usage.random = false;
        let budget = self.budget.clone();
        let output = self.execute_with(program, root, seed)?;
        if !self.usage.random || self.usage.cluster.is_empty() {
            return Ok(output);
        }
        // Clusters that get different objects must not share a generated key. What tells them apart is known
        // only after a first run.
        let fingerprint = self.usage.cluster.fingerprint(&self.cluster);
        let mut own_seed = [0; 32];
        own_seed.copy_from_slice(self.digest("cluster", [&seed[..], &fingerprint]).as_ref());
        self.budget = budget;
        self.execute_with(program, root, own_seed)
    }

    fn execute_with(
        &mut self,
        program: &Program<'_>,
        root: &Root,
        seed: [u8; 32],
    ) -> Result<Vec<u8>, Invalid> {
        let mut context = Context {
            data: &root.data,
            missing_key_is_error: program.missing_key_is_error,
            seed,
            now: self.now,
            cluster: &self.cluster,
            usage: &mut self.usage,
            budget: &mut self.budget,
        };
        program.template.render(&mut context).map_err(|error| Invalid::new(program.field, error.to_string()))
    }

    pub fn run(&mut self, field: &str, source: &[u8], root: &Root) -> Result<Vec<u8>, Invalid> {
        let program = self.parse(field, source)?;
        self.execute(&program, root)
    }

    /// A change here would replace every salt and generated key in every cluster.
    fn seed(&self, program: &Program<'_>, root: &Root) -> [u8; 32] {
        let mut seed = [0; 32];
        seed.copy_from_slice(self.digest("seed", [program.digest.as_ref(), root.digest.as_ref()]).as_ref());
        seed
    }

    fn digest<'a>(&self, purpose: &'a str, parts: impl IntoIterator<Item = &'a [u8]>) -> hmac::Tag {
        let mut context = hmac::Context::with_key(&self.key);
        for part in [purpose.as_bytes()].into_iter().chain(parts) {
            context.update(&(part.len() as u64).to_be_bytes());
            context.update(part);
        }
        context.sign()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn random_output_differs_between_clusters_only_if_they_are_told_apart() {
        let output = |source: &str, name: &str| {
            let cluster = Cluster { name: name.into(), ..Cluster::default() };
            let mut runner = Runner::new(&[7; 32], jiff::Timestamp::UNIX_EPOCH, cluster);
            runner.run("field", source.as_bytes(), &runner.root(Data::new())).unwrap()
        };
        let (shared, own) = ("{{ uuidv4 }}", "{{ uuidv4 }}{{ if cluster.name }}{{ end }}");
        assert_eq!(output(shared, "eu"), output(shared, "us"));
        assert_eq!(output(own, "eu"), output(own, "eu"));
        assert_ne!(output(own, "eu"), output(own, "us"));
    }

    #[test]
    fn seeds_never_change_between_releases() {
        let mut runner = Runner::new(&[7; 32], jiff::Timestamp::UNIX_EPOCH, Cluster::default());
        let root = runner.root([("a".into(), "1".into()), ("b".into(), "".into())].into());
        let program = runner.parse("spec.target.template.data.x", b"{{ uuidv4 }}").unwrap();
        let seed: String = runner.seed(&program, &root).iter().map(|byte| format!("{byte:02x}")).collect();
        assert_eq!(seed, "1f1458b24ab98b37c7fc8be7615cd1044b95759e2c432053b9390b96deefad2c");
    }
}
