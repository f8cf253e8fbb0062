//! Debian's BIND, serving one zone on loopback.

use std::path::PathBuf;

use anyhow::Result;

use crate::{
    Output, Port, Process, WorkDir,
    tools::{Cache, debian::program},
};

const ZONE: &str = "$TTL 60\n@ SOA ns admin 1 60 60 60 60\n@ NS ns\nns A 127.0.0.1\n";

pub struct Bind {
    _process: Process,
    dir: WorkDir,
    root: PathBuf,
    port: u16,
}

impl Bind {
    /// Serves `zone.test`, which the key in the `named.conf` snippet may update.
    pub async fn start(dir: &WorkDir, key_name: &str, snippet: &str) -> Result<Self> {
        let root = Cache::from_env()?.debian("bind9", &["bind9", "bind9-dnsutils"]).await?;
        // The reservation is a UDP port, which `named` needs.
        let port = Port::reserve()?.address().port();
        let (home, zone) = (dir.path().display(), dir.write("zone.test", ZONE)?);
        let options = format!(
            r#"directory "{home}"; pid-file none; session-keyfile none; recursion no; notify no;
            dnssec-validation no; listen-on port {port} {{ 127.0.0.1; }}; listen-on-v6 {{ none; }};"#
        );
        let zone =
            format!(r#"type primary; file "{}"; allow-update {{ key "{key_name}"; }};"#, zone.display());
        let config =
            format!("{snippet}options {{ {options} }};\ncontrols {{ }};\nzone \"zone.test\" {{ {zone} }};\n");
        let named = program(dir, &root, "usr/sbin/named").args(["-g", "-n", "1"]);
        let process = Process::spawn("named", named.flag("-c", dir.write("named.conf", config)?))?;
        let has_started = || async {
            anyhow::ensure!(process.log()?.contains(" running\n"));
            Ok(())
        };
        process.wait_until("named is running", has_started).await?;
        Ok(Self { _process: process, dir: dir.clone(), root, port })
    }

    /// Adds a TXT record with `nsupdate`, signed with the key in a `named.conf` snippet.
    pub async fn update(&self, snippet: &str, name: &str, text: &str) -> Result<Output> {
        let script = format!(
            "server 127.0.0.1 {}\nzone zone.test\nadd {name}.zone.test 60 TXT {text}\nsend\n",
            self.port
        );
        let nsupdate = program(&self.dir, &self.root, "usr/bin/nsupdate");
        nsupdate.flag("-k", self.dir.write("nsupdate.key", snippet)?).run_with_input(&script).await
    }

    pub async fn text(&self, name: &str) -> Result<String> {
        let dig = program(&self.dir, &self.root, "usr/bin/dig").flag("-p", self.port.to_string());
        let answer = dig.args(["@127.0.0.1", "+short", "TXT", &format!("{name}.zone.test")]).run().await?;
        Ok(answer.success()?.trim().trim_matches('"').to_owned())
    }
}
