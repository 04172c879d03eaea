use std::{ffi::OsString, path::PathBuf};

use crate::Error;

/// How to start a process that calls [`crate::serve_worker`].
#[derive(Clone, Debug, PartialEq)]
pub struct Launcher {
    pub program: PathBuf,
    pub args: Vec<OsString>,
    /// Added to the environment, over a device's own settings.
    pub env: Vec<(OsString, OsString)>,
}

impl Launcher {
    /// This executable, with the argument `worker`.
    pub fn current_exe() -> Result<Self, Error> {
        let program = std::env::current_exe().map_err(|error| Error::Spawn {
            program: "this program".into(),
            reason: error.to_string(),
        })?;
        Ok(Self {
            program,
            args: vec!["worker".into()],
            env: Vec::new(),
        })
    }

    pub fn with_env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }
}

/// Lets a test executable be its own worker: defines `launcher() -> Launcher` in the calling module.
#[macro_export]
macro_rules! test_launcher {
    () => {
        #[test]
        #[ignore = "not a test: where the workers of the other tests start"]
        fn worker_entry() {
            if ::std::env::var_os("SHADERFARM_TEST_WORKER").is_some() {
                $crate::serve_worker()
            }
        }

        pub fn launcher() -> $crate::Launcher {
            let path = concat!(module_path!(), "::worker_entry");
            let (_crate_name, test) = path.split_once("::").unwrap();
            let args = [test, "--exact", "--ignored", "--nocapture"]
                .map(Into::into)
                .into();
            $crate::Launcher {
                args,
                ..$crate::Launcher::current_exe().unwrap()
            }
            .with_env("SHADERFARM_TEST_WORKER", "1")
        }
    };
}
