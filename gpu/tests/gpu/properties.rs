use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use crate::support::*;

struct Dice(ChaCha8Rng);

impl Dice {
    fn below(&mut self, bound: u64) -> u64 {
        self.0.next_u64() % bound
    }

    /// Noise, then a repeated word: the shape that serialising shortens.
    fn bytes(&mut self, size: usize) -> Vec<u8> {
        let (noise, word) = (
            self.below(size as u64 + 1) as usize,
            (self.0.next_u32() & 0x0101_0101).to_le_bytes(),
        );
        (0..size)
            .map(|at| {
                if at < noise {
                    self.below(3) as u8
                } else {
                    word[at % 4]
                }
            })
            .collect()
    }

    fn commands(&mut self, depth: u32) -> Vec<Command> {
        let command = |dice: &mut Self| {
            let size = 4 * dice.below(9);
            match dice.below(if depth > 0 { 4 } else { 3 }) {
                0 => Command::Read(range(dice.below(2) as usize, 4 * dice.below(64), size)),
                1 => Command::Copy {
                    from: range(0, 256 + 4 * dice.below(8), size),
                    to: range(dice.below(2) as usize, 4 * dice.below(4), size),
                },
                2 => Command::Dispatch(
                    (0..2)
                        .filter(|_| dice.below(3) > 0)
                        .map(|at| add_at(256 * at))
                        .collect(),
                ),
                _ => Command::Repeat {
                    count: dice.below(4) as u32,
                    commands: dice.commands(depth - 1),
                },
            }
        };
        (0..self.below(6)).map(|_| command(self)).collect()
    }
}

/// What the commands mean, with [`ADD`] as the only shader.
fn model(commands: &[Command], memory: &mut [Vec<u32>], reads: &mut Vec<Vec<u32>>) {
    let span = |range: &Range| range.offset as usize / 4..(range.offset + range.size) as usize / 4;
    for command in commands {
        match command {
            Command::Read(range) => reads.push(memory[range.buffer][span(range)].to_vec()),
            Command::Copy { from, to } => {
                let copied = memory[from.buffer][span(from)].to_vec();
                memory[to.buffer][span(to)].copy_from_slice(&copied);
            }
            Command::Dispatch(group) => {
                for at in group
                    .iter()
                    .flat_map(|dispatch| span(&dispatch.bindings[0].ranges[0]))
                {
                    memory[0][at] = memory[0][at].wrapping_add(memory[1][0]);
                }
            }
            Command::Repeat { count, commands } => {
                (0..*count).for_each(|_| model(commands, memory, reads))
            }
        }
    }
}

pub fn runs_random_jobs_like_the_model(worker: &mut Worker) {
    let mut job = job_with(shader(worker.device().backend, ADD));
    for seed in 0..40 {
        let mut dice = Dice(ChaCha8Rng::seed_from_u64(seed));
        job.buffers = vec![dice.bytes(512).into(), dice.bytes(320).into()];
        job.commands = dice.commands(2);
        job.commands.push(Command::Read(range(0, 0, 512)));
        let (mut memory, mut expected) = (
            [0, 1].map(|at| words(&job.buffers[at].contents)),
            Vec::new(),
        );
        model(&job.commands, &mut memory, &mut expected);
        assert_eq!(
            reads(worker, &job),
            expected,
            "seed {seed} on {}",
            worker.device()
        );
    }
}

#[test]
fn random_jobs_run_like_the_model() {
    for device in devices(Backend::Vulkan) {
        runs_random_jobs_like_the_model(&mut crate::jobs::validated(device));
    }
    runs_random_jobs_like_the_model(&mut worker(Backend::Wgpu));
}

#[test]
fn any_buffer_survives_serialising() {
    let mut dice = Dice(ChaCha8Rng::seed_from_u64(1));
    for size in (0..600).chain([70_001, 200_000]) {
        let buffer = Buffer::from(dice.bytes(size));
        assert!(
            postcard::from_bytes::<Buffer>(&postcard::to_stdvec(&buffer).unwrap()).unwrap()
                == buffer
        );
        assert!(
            serde_json::from_str::<Buffer>(&serde_json::to_string(&buffer).unwrap()).unwrap()
                == buffer
        );
    }
}

#[test]
fn a_filled_buffer_serialises_to_a_few_bytes() {
    assert!(
        postcard::to_stdvec(&Buffer::from([1, 2, 3, 4].repeat(16 << 20)))
            .unwrap()
            .len()
            < 16
    );
}
