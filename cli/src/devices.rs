//! `shaderfarm devices`.

use anyhow::Result;
use gpu::{Device, Launcher};
use serde_json::json;

use crate::Exit;
use crate::options::{Selected, Selection};
use crate::output::{self, Format};

/// The features that the table shows, with their short names. JSON has them all.
const HEADLINES: [(&str, &str); 9] = [
    ("wgsl", "wgsl"),
    ("shaderInt8", "i8"),
    ("shaderInt16", "i16"),
    ("shaderInt64", "i64"),
    ("shaderFloat16", "f16"),
    ("shaderBufferInt64Atomics", "atomic-i64"),
    ("shaderBufferFloat32AtomicAdd", "atomic-f32"),
    ("subgroupArithmetic", "subgroups"),
    ("vulkanMemoryModel", "memory-model"),
];

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
}

pub fn run(args: Args, format: Format) -> Result<Exit> {
    let selected = args.selection.select(&Launcher::current_exe()?)?;
    if format == Format::Json {
        let entry = |Selected {
                         index,
                         device,
                         bystander,
                     }: &Selected| {
            let mut entry = json!(device);
            entry["index"] = json!(index);
            entry["second_opinions_only"] = json!(bystander);
            entry
        };
        output::json(&selected.iter().map(entry).collect::<Vec<_>>())?;
        return Ok(Exit::Done);
    }
    let row = |Selected { index, device, .. }: &Selected| {
        let Device {
            name,
            driver,
            driver_version,
            backend,
            ..
        } = device;
        let features = HEADLINES.iter().filter(|(feature, _)| device.has(feature));
        let features: Vec<_> = features.map(|(_, short)| *short).collect();
        let cells = [
            &index.to_string(),
            name,
            driver,
            driver_version,
            backend.name(),
            &features.join(" "),
        ];
        cells.map(String::from).into()
    };
    output::table(
        &["#", "DEVICE", "DRIVER", "VERSION", "BACK END", "FEATURES"],
        selected.iter().map(row),
    );
    if selected.iter().any(|selected| selected.bystander) {
        say!();
        say!(
            "Beside a GPU, software drivers only give second opinions. To fuzz one, name it with --device."
        );
    }
    Ok(Exit::Done)
}
