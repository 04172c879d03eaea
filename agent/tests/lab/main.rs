//! A lab on real drivers, with faults planted beneath them so that any version will do.

mod blame;
mod reduction;
mod soundness;

use std::sync::Arc;
use std::time::Duration;

use generator::{Family, Settings};
use gpu::{Backend, Device, Discovery, Launcher};
use shaderfarm_agent::lab::{self, Hit, Lab, Reduced, Reduction, Shared, Verdict};

gpu::test_launcher!();

const TIMEOUT: Duration = Duration::from_secs(60);

/// Chromium's SwiftShader, which `make test` installs: it compiles fastest.
const DRIVER: &str = "SwiftShader";

/// A way to start workers with faults planted beneath [`DRIVER`] alone.
struct Rig {
    launcher: Launcher,
    shared: Arc<Shared>,
    _layer: tempfile::TempDir,
}

impl Rig {
    fn new(faults: &[&str]) -> Self {
        let layer = tempfile::tempdir().unwrap();
        let mut launcher = launcher();
        if !faults.is_empty() {
            let environment = faults::layer_environment(layer.path(), faults).unwrap();
            launcher = environment
                .into_iter()
                .fold(launcher, |launcher, (name, value)| {
                    launcher.with_env(name, value)
                });
        }
        Self {
            launcher: launcher.with_env(faults::DEVICE_VARIABLE, DRIVER),
            shared: Arc::default(),
            _layer: layer,
        }
    }

    fn devices(&self, backend: Backend) -> Vec<Device> {
        gpu::discover(
            &self.launcher,
            &Discovery {
                drivers: Vec::new(),
                backends: vec![backend],
            },
        )
        .unwrap()
    }

    fn device(&self, backend: Backend) -> Device {
        let is_wanted =
            |device: &Device| backend == Backend::Browser || device.name.contains(DRIVER);
        self.devices(backend)
            .into_iter()
            .find(is_wanted)
            .expect("Chromium is installed")
    }

    fn lab(&self, backend: Backend) -> Lab {
        Lab::new(
            self.launcher.clone(),
            self.device(backend),
            TIMEOUT,
            Arc::clone(&self.shared),
        )
    }

    /// The verdict on an exported script, read back from its text as a user would get it.
    fn verdict(&self, reduced: &Reduced, name: &str) -> amber::Verdict {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(name);
        std::fs::write(&path, file(reduced, name)).unwrap();
        let bundle = amber::load(&[path]).remove(0).unwrap();
        amber::Runner::new(self.launcher.clone(), self.device(Backend::Vulkan))
            .run(&bundle, TIMEOUT)
            .verdict()
    }
}

fn small(family: Family) -> Settings {
    Settings {
        families: vec![family],
        statements: Some(15),
        portable: true,
    }
}

fn file<'a>(reduced: &'a Reduced, name: &str) -> &'a str {
    let (_, contents) = reduced
        .files
        .iter()
        .find(|(own, _)| own == name)
        .unwrap_or_else(|| panic!("no {name}"));
    std::str::from_utf8(contents).unwrap()
}

/// The hits that a sound device of the same back end does not share, so that they are the planted fault's.
fn hits<'a>(lab: &'a mut Lab, settings: &'a Settings) -> impl Iterator<Item = Hit> + 'a {
    let mut sound = Rig::new(&[]).lab(lab.device().backend);
    (0..2000).filter_map(
        move |seed| match lab.try_seed(settings, seed).unwrap().verdict {
            Verdict::Hit(hit)
                if matches!(
                    sound.try_seed(settings, seed).unwrap().verdict,
                    Verdict::Pass
                ) =>
            {
                Some(hit)
            }
            _ => None,
        },
    )
}

fn reduce(lab: &mut Lab, hit: &Hit) -> Reduced {
    match lab::reduce(&mut [lab], hit, &mut |_| true).unwrap() {
        Reduction::Reduced(reduced) => *reduced,
        other => panic!("{other:?}"),
    }
}

fn find_and_reduce(lab: &mut Lab, settings: &Settings) -> Reduced {
    let hit = hits(lab, settings).next().expect("the fault shows");
    reduce(lab, &hit)
}
