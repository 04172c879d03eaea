//! What operations and statements give.

use crate::ir::*;
use crate::{Sketch, lane};

fn edges(scalar: Scalar) -> Vec<u64> {
    if scalar.is_float() {
        return [-2.5f64, 0.0, 1.0, 3.0].map(f64::to_bits).into();
    }
    let top = scalar.sign_bit();
    [0, 1, 7, 31, 32, 33, top - 1, top, u64::MAX]
        .map(|value| value & scalar.mask())
        .into()
}

/// The guards are what SPIR-V runs, and the meanings what WGSL runs: they must be one function.
#[test]
fn each_guard_is_always_defined_and_gives_its_rows_meaning() {
    let program = Program::default();
    for &op in Op::ALL {
        let Some(hazard) = &op.row().hazard else {
            continue;
        };
        for &scalar in op.row().scalars {
            let mut operands = vec![Vec::new()];
            for ty in op
                .row()
                .operands
                .iter()
                .map(|slot| slot.resolve(scalar.into()))
            {
                let extended = |known: &Vec<Expr>| -> Vec<_> {
                    edges(ty.scalar)
                        .into_iter()
                        .map(|value| [known.clone(), vec![Expr::literal(ty, value)]].concat())
                        .collect()
                };
                operands = operands.iter().flat_map(extended).collect();
            }
            for args in operands {
                let meant = Expr {
                    kind: ExprKind::Guarded(op),
                    ..Expr::op(op, args.clone())
                };
                let guarded = interpret::constant(&program, &(hazard.guard)(op, &args));
                assert!(
                    guarded.is_some() && guarded == interpret::constant(&program, &meant),
                    "{op:?} of {args:?}"
                );
            }
        }
    }
}

#[test]
fn operations_give_what_the_specifications_say() {
    let signed = |number| Expr::number(Type::I32, number);
    let guarded = |op, args: [Expr; 2]| Expr {
        kind: ExprKind::Guarded(op),
        ..Expr::op(op, args)
    };
    for (value, expected) in [
        (signed(-7).with(Op::SDiv, signed(2)), -3i32 as u32),
        (guarded(Op::SRem, [signed(-7), signed(2)]), -1i32 as u32),
        (guarded(Op::UDiv, [9.into(), 0.into()]), 9),
        (guarded(Op::ShiftLeft, [1.into(), 33.into()]), 2),
        (signed(-8).with(Op::SShiftRight, 1), -4i32 as u32),
        (signed(-1).apply(Op::SFindMsb), u32::MAX),
        (signed(-16).apply(Op::SFindMsb), 3),
        (Expr::from(0).apply(Op::FindLsb), u32::MAX),
        (
            Expr::op(Op::SExtract, [signed(0xf0), 4.into(), 4.into()]),
            u32::MAX,
        ),
        (
            Expr::op(Op::Insert, [0xffff.into(), 0.into(), 4.into(), 8.into()]),
            0xf00f,
        ),
        (signed(-1).with(Op::SMulHigh, signed(2)), u32::MAX),
        (Expr::from(0x80).convert(Scalar::I8), 0xffff_ff80),
        (
            Expr::literal(Type::F32, 2.5f64.to_bits()).apply(Op::RoundEven),
            2,
        ),
    ] {
        let word = interpret::constant(&Program::default(), &value.clone().convert(Scalar::U32));
        assert_eq!(word, Some(vec![expected.into()]), "{value:?}");
    }
}

#[test]
fn each_invocation_takes_its_own_way_through_loops_switches_and_calls() {
    let mut sketch = Sketch::new(4, 1);
    let ((given, parameter), (counter, round)) = (sketch.var(), sketch.var());
    let ((sum_var, sum), (result_var, result)) = (sketch.var(), sketch.var());
    let add = |amount: u32| Stmt::assign(sum_var, sum.clone().plus(amount));
    let case = |label: Option<u32>, body, falls_through| SwitchCase {
        labels: label.into_iter().collect(),
        body,
        falls_through,
    };
    let cases = vec![
        case(Some(0), vec![add(1)], true),
        case(Some(1), vec![add(10), Stmt::Continue], false),
        case(Some(2), vec![Stmt::Break], false),
        case(
            None,
            vec![Stmt::Return(Some(sum.clone().plus(1000)))],
            false,
        ),
    ];
    let body = vec![
        Stmt::Switch {
            selector: parameter.plus(round),
            cases,
        },
        add(100),
    ];
    sketch.program.functions.push(Function {
        params: vec![Param {
            var: given,
            pointer: false,
        }],
        result: Some(Type::U32),
        body: vec![
            Stmt::repeat(counter, 2.into(), body),
            Stmt::Return(Some(sum.clone())),
        ],
    });
    let call = Stmt::Call {
        function: FunctionId(0),
        args: vec![Arg::Value(lane())],
        result: Some(result_var),
    };
    // Called twice, since a function's variables start as zero each time.
    assert_eq!(
        sketch.run(vec![call.clone(), call, sketch.output(result)]),
        Ok(vec![21, 110, 1100, 1000])
    );
}
