//! How much of what an agent says is kept. `docs/fleet.md` states the same figures.

use proto::{Device, Essence, Hit, Reduced};

use crate::Result;
use crate::error::require;

const NAME_BYTES: usize = 256;
const LINE_BYTES: usize = 2000;
const TEXT_BYTES: usize = 1 << 20;
const MESSAGE_BYTES: usize = 64 << 10;
const LIST_ITEMS: usize = 1024;

fn cut(text: &mut String, bytes: usize) {
    let end = (0..=bytes).rev().find(|&end| text.is_char_boundary(end));
    text.truncate(end.unwrap_or(0));
}

pub(crate) fn name(text: &mut String) {
    cut(text, NAME_BYTES);
}

pub(crate) fn line(text: &mut String) {
    cut(text, LINE_BYTES);
}

fn list(items: &mut Vec<String>, each: fn(&mut String)) {
    items.truncate(LIST_ITEMS);
    items.iter_mut().for_each(each);
}

/// Zero for what is no amount, such as NaN.
pub(crate) fn amount(value: f64, most: f64) -> f64 {
    if value >= 0.0 { value.min(most) } else { 0.0 }
}

pub(crate) fn device(device: &mut Device) {
    let Device {
        name: model,
        vendor,
        driver,
        driver_version,
        driver_build,
        backend_version,
        ..
    } = device;
    [
        model,
        vendor,
        driver,
        driver_version,
        driver_build,
        backend_version,
    ]
    .into_iter()
    .for_each(name);
    line(&mut device.settings);
    if let Some(abilities) = &mut device.abilities {
        list(&mut abilities.features, name);
        abilities.subgroup_sizes.truncate(LIST_ITEMS);
        abilities.max_workgroup_size.truncate(3);
    }
}

pub(crate) fn hit(hit: &mut Hit) {
    cut(&mut hit.message, MESSAGE_BYTES);
    line(&mut hit.signature);
    hit.reproduces = amount(hit.reproduces, 1.0);
}

pub(crate) fn reduced(reduced: &mut Reduced) -> Result<()> {
    if let Some(Essence {
        traits,
        title,
        seconds,
        reproduces,
        ..
    }) = &mut reduced.essence
    {
        list(traits, name);
        name(title);
        (*seconds, *reproduces) = (amount(*seconds, 1e9), amount(*reproduces, 1.0));
    }
    let Some(reproducer) = &mut reduced.reproducer else {
        return Ok(());
    };
    cut(&mut reproducer.source, TEXT_BYTES);
    cut(&mut reproducer.message, MESSAGE_BYTES);
    list(&mut reproducer.evidence, line);
    list(&mut reproducer.notes, line);
    reproducer
        .mismatches
        .iter_mut()
        .for_each(|mismatch| name(&mut mismatch.place));
    require!(
        reproducer.files.len() <= 64,
        "a reproducer has at most 64 files"
    );
    for file in &reproducer.files {
        require!(
            proto::is_plain_name(&file.name)
                && !file.name.eq_ignore_ascii_case(crate::report::NAME),
            "a reproducer cannot have a file named {:?}",
            file.name
        );
    }
    Ok(())
}
