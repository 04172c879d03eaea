fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=schema");
    let schema = protox::compile(["control.proto"], ["schema"])?;
    tonic_prost_build::configure().compile_fds(schema)?;
    Ok(())
}
