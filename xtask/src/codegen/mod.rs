//! Generates the XDR walker from the definitions that `stellar-xdr` ships.

mod definitions;
mod parts;
mod walker;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use self::definitions::Definitions;

const OUTPUT: &str = "core/src/xdr/generated.rs";

/// Writes the generated files, or with `check` only fails if they are out of date.
pub(crate) fn run(check: bool) -> Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let source = stellar_xdr_folder(&root)?.join("xdr-definitions-json/xdr.json");
    let json = fs::read(&source).with_context(|| format!("reading {}", source.display()))?;
    let code = walker::generate(&Definitions::parse(&json)?)?;

    let output = root.join(OUTPUT);
    if check {
        let committed = fs::read_to_string(&output).with_context(|| format!("reading {OUTPUT}"))?;
        ensure!(committed == code, "{OUTPUT} is out of date: run `cargo xtask codegen`");
        return Ok(());
    }
    fs::write(output, code).with_context(|| format!("writing {OUTPUT}"))
}

fn stellar_xdr_folder(root: &Path) -> Result<PathBuf> {
    let output = Command::new(env!("CARGO"))
        .args(["metadata", "--format-version=1", "--filter-platform=host-tuple"])
        .current_dir(root)
        .output()
        .context("running cargo metadata")?;
    ensure!(output.status.success(), "cargo metadata: {}", String::from_utf8_lossy(&output.stderr));
    let metadata: serde_json::Value = serde_json::from_slice(&output.stdout)?;
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    packages
        .find(|package| package["name"] == "stellar-xdr")
        .and_then(|package| Path::new(package["manifest_path"].as_str()?).parent())
        .map(Path::to_owned)
        .context("the workspace does not depend on stellar-xdr")
}

#[cfg(test)]
mod tests {
    #[test]
    fn committed_walker_matches_the_definitions() {
        super::run(true).unwrap();
    }
}
