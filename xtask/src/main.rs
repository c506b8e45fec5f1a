//! The project's own tasks.

mod codegen;

fn main() -> anyhow::Result<()> {
    codegen::run(false)
}
