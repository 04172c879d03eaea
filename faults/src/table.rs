//! Every operation, with its near neighbours.
//!
//! No rewrite here is equivalent to its original on defined inputs: `srem` does not become `smod`, for instance, since
//! they differ only for negative operands, which Vulkan leaves undefined.

use spirv::GlslStd450Op as Gl;
use spirv::Op::*;
use spirv::{GroupOperation, Scope};

use crate::operation::Domain::{self, *};
use crate::operation::Pattern::{
    self, Barrier, Core, DynamicIndex, Either, Glsl, Narrowing, Scan, Widening,
};
use crate::operation::Rewrite::{self, Named, To};
use crate::operation::Tweak::*;
use crate::operation::{Change, Memory, Operation};
use crate::semantics::Weakening;

const fn row(
    name: &'static str,
    pattern: Pattern,
    domain: Domain,
    rewrites: &'static [Rewrite],
) -> Operation {
    Operation {
        name,
        pattern,
        domain,
        rewrites,
    }
}

const fn weaken(name: &'static str, weakening: Weakening) -> Rewrite {
    Named(name, Change::Weaken(weakening))
}

const PLAIN: Domain = Plain(&[]);
const ADDRESSES: Domain = Plain(&["bufferDeviceAddress"]);
const VOTE: Domain = Subgroups("subgroupVote");
const BALLOT: Domain = Subgroups("subgroupBallot");
const SHUFFLE: Domain = Subgroups("subgroupShuffle");
const RELATIVE: Domain = Subgroups("subgroupShuffleRelative");
const ARITHMETIC: Domain = Subgroups("subgroupArithmetic");

const DROPPED: Rewrite = Named("dropped", Change::Keep(0));
const REMOVED: Rewrite = Named("dropped", Change::Remove);
const SWAPPED: Rewrite = Named("swapped", Change::Swap(0));
const NEGATED: Rewrite = Named("negated", Change::Result(Negate));
const OFF_BY_ONE: Rewrite = Named("off-by-one", Change::Result(FlipLowBit));
const VALUE_OFF_BY_ONE: Rewrite = Named("off-by-one", Change::Operand(0, FlipLowBit));
const ROUNDS: Rewrite = Named("rounds", Change::Operand(0, AddHalf));
const SECOND_LOST: Rewrite = Named("high-lost", Change::Result(ZeroSecond));
const NEXT_ELEMENT: Rewrite = Named("wrong-element", Change::NextElement);
const FIRST_ELEMENT: Rewrite = Named("ignored", Change::FirstElement);
const WRONG_LANE: Rewrite = Named("wrong-lane", Change::Operand(1, FlipLowBit));
const ONLY_LOAD: Rewrite = Named("dropped", Change::OnlyLoad);
const SPLIT: Rewrite = Named("split", Change::Split);
const RETURNS_NEW: Rewrite = Named("returns-new", Change::ReturnNew);
const PRIVATE: Rewrite = Named("made-private", Change::Private);
const RELAXED: Rewrite = weaken("relaxed", Weakening::Everything);
const NO_ACQUIRE: Rewrite = weaken("no-acquire", Weakening::Acquire);
const NO_RELEASE: Rewrite = weaken("no-release", Weakening::Release);
const NO_WORKGROUP: Rewrite = weaken("no-workgroup-memory", Weakening::WorkgroupMemory);
const NO_STORAGE: Rewrite = weaken("no-storage-memory", Weakening::StorageMemory);
const NO_AVAILABILITY: Rewrite = weaken("no-availability", Weakening::Availability);
const NO_VISIBILITY: Rewrite = weaken("no-visibility", Weakening::Visibility);
const WORKGROUP_SCOPE: Rewrite = Named("scope-to-workgroup", Change::Narrow(Scope::Workgroup));
const SUBGROUP_SCOPE: Rewrite = Named("scope-to-subgroup", Change::Narrow(Scope::Subgroup));

#[rustfmt::skip]
pub(crate) static OPERATIONS: &[Operation] = &[
    row("iadd", Core(IAdd), Integers, &[To("isub"), To("or")]),
    row("isub", Core(ISub), Integers, &[To("iadd"), SWAPPED]),
    row("imul", Core(IMul), Integers, &[To("iadd"), Named("top-bit-lost", Change::Result(ClearTopBit))]),
    row("udiv", Core(UDiv), Integers, &[To("sdiv"), To("umod")]),
    row("sdiv", Core(SDiv), Integers, &[To("udiv"), To("srem")]),
    row("umod", Core(UMod), Integers, &[To("srem"), DROPPED]),
    row("srem", Core(SRem), Integers, &[To("sdiv")]),
    row("smod", Core(SMod), Integers, &[DROPPED]),
    row("negate", Core(SNegate), Integers, &[To("not")]),
    row("abs", Glsl(Gl::SAbs), Integers, &[DROPPED]),
    row("sign", Glsl(Gl::SSign), Integers, &[DROPPED]),
    row("umin", Glsl(Gl::UMin), Integers, &[To("smin"), To("umax")]),
    row("smin", Glsl(Gl::SMin), Integers, &[To("umin")]),
    row("umax", Glsl(Gl::UMax), Integers, &[To("smax")]),
    row("smax", Glsl(Gl::SMax), Integers, &[To("umax"), To("smin")]),
    row("uclamp", Glsl(Gl::UClamp), Integers, &[To("sclamp")]),
    row("sclamp", Glsl(Gl::SClamp), Integers, &[DROPPED]),
    row("addcarry", Core(IAddCarry), Vectors, &[To("subborrow"), SECOND_LOST]),
    row("subborrow", Core(ISubBorrow), Vectors, &[SECOND_LOST]),
    row("umulextended", Core(UMulExtended), Vectors, &[To("smulextended")]),
    row("smulextended", Core(SMulExtended), Vectors, &[To("umulextended"), Named("halves-swapped", Change::Result(Reverse))]),

    row("and", Core(BitwiseAnd), Integers, &[To("or")]),
    row("or", Core(BitwiseOr), Integers, &[To("xor")]),
    row("xor", Core(BitwiseXor), Integers, &[To("or")]),
    row("not", Core(Not), Integers, &[To("negate")]),
    row("shl", Core(ShiftLeftLogical), Integers, &[To("lshr"), Named("count-off-by-one", Change::Operand(1, FlipLowBit))]),
    row("lshr", Core(ShiftRightLogical), Integers, &[To("ashr")]),
    row("ashr", Core(ShiftRightArithmetic), Integers, &[To("lshr")]),
    row("bitinsert", Core(BitFieldInsert), Vectors, &[DROPPED, Named("offset-lost", Change::Operand(2, Zero))]),
    row("ubitextract", Core(BitFieldUExtract), Vectors, &[To("sbitextract")]),
    row("sbitextract", Core(BitFieldSExtract), Vectors, &[To("ubitextract"), Named("offset-lost", Change::Operand(1, Zero))]),
    row("bitreverse", Core(BitReverse), Vectors, &[DROPPED]),
    row("bitcount", Core(BitCount), Vectors, &[Named("top-bit-lost", Change::Operand(0, ClearTopBit))]),
    row("lsb", Glsl(Gl::FindILsb), Vectors, &[To("umsb")]),
    row("umsb", Glsl(Gl::FindUMsb), Vectors, &[To("smsb")]),
    row("smsb", Glsl(Gl::FindSMsb), Vectors, &[To("umsb")]),

    row("ieq", Core(IEqual), Integers, &[To("ule")]),
    row("ine", Core(INotEqual), Integers, &[To("ugt")]),
    row("ult", Core(ULessThan), Integers, &[To("ule"), To("slt")]),
    row("ule", Core(ULessThanEqual), Integers, &[To("ult"), To("sle")]),
    row("ugt", Core(UGreaterThan), Integers, &[To("uge"), To("sgt")]),
    row("uge", Core(UGreaterThanEqual), Integers, &[To("ugt"), To("sge")]),
    row("slt", Core(SLessThan), Integers, &[To("sle"), To("ult")]),
    row("sle", Core(SLessThanEqual), Integers, &[To("slt"), To("ule")]),
    row("sgt", Core(SGreaterThan), Integers, &[To("sge"), To("ugt")]),
    row("sge", Core(SGreaterThanEqual), Integers, &[To("sgt"), To("uge")]),

    row("logical-and", Core(LogicalAnd), Vectors, &[To("logical-or")]),
    row("logical-or", Core(LogicalOr), Vectors, &[To("logical-ne")]),
    row("logical-eq", Core(LogicalEqual), Vectors, &[To("logical-and")]),
    row("logical-ne", Core(LogicalNotEqual), Vectors, &[To("logical-or")]),
    row("logical-not", Core(LogicalNot), Vectors, &[DROPPED]),
    row("any", Core(Any), PLAIN, &[To("all")]),
    row("all", Core(All), PLAIN, &[To("any")]),
    row("select", Core(Select), Integers, &[Named("swapped", Change::Swap(1)), Named("always-true", Change::Keep(1))]),
    row("if", Core(BranchConditional), PLAIN, &[Named("inverted", Change::Swap(1))]),
    row("switch", Core(Switch), PLAIN, &[Named("cases-swapped", Change::SwapCases)]),

    row("zext", Widening(UConvert), Widths, &[To("sext")]),
    row("sext", Widening(SConvert), Widths, &[To("zext")]),
    row("narrow", Narrowing, Widths, &[Named("top-bit-lost", Change::Result(ClearTopBit))]),
    row("bitcast", Core(Bitcast), Integers, &[OFF_BY_ONE]),
    row("utof", Core(ConvertUToF), Floats, &[To("stof"), VALUE_OFF_BY_ONE]),
    row("stof", Core(ConvertSToF), Floats, &[To("utof")]),
    row("ftou", Core(ConvertFToU), Floats, &[ROUNDS]),
    row("ftos", Core(ConvertFToS), Floats, &[To("ftou"), ROUNDS]),
    row("fconvert", Core(FConvert), Plain(&["shaderFloat16"]), &[NEGATED]),
    row("packhalf", Glsl(Gl::PackHalf2x16), PLAIN, &[Named("swapped", Change::Operand(0, Reverse))]),
    row("unpackhalf", Glsl(Gl::UnpackHalf2x16), PLAIN, &[Named("swapped", Change::Result(Reverse))]),

    row("fadd", Core(FAdd), Floats, &[To("fsub")]),
    row("fsub", Core(FSub), Floats, &[SWAPPED]),
    row("fmul", Core(FMul), Floats, &[To("fadd")]),
    row("fnegate", Core(FNegate), Floats, &[DROPPED]),
    row("fma", Glsl(Gl::Fma), Floats, &[Named("addend-negated", Change::Operand(2, Negate))]),
    row("fabs", Glsl(Gl::FAbs), Floats, &[DROPPED]),
    row("fsign", Glsl(Gl::FSign), Floats, &[DROPPED]),
    row("floor", Glsl(Gl::Floor), Floats, &[To("trunc")]),
    row("ceil", Glsl(Gl::Ceil), Floats, &[To("trunc")]),
    row("trunc", Glsl(Gl::Trunc), Floats, &[To("floor")]),
    row("roundeven", Glsl(Gl::RoundEven), Floats, &[To("floor")]),
    row("fract", Glsl(Gl::Fract), Floats, &[DROPPED]),
    row("fmin", Glsl(Gl::FMin), Floats, &[To("fmax")]),
    row("fmax", Glsl(Gl::FMax), Floats, &[To("fmin")]),
    row("fclamp", Glsl(Gl::FClamp), Floats, &[DROPPED]),
    row("step", Glsl(Gl::Step), Floats, &[SWAPPED]),
    row("ldexp", Glsl(Gl::Ldexp), Floats, &[DROPPED]),
    row("feq", Either(FOrdEqual, FUnordEqual), Floats, &[To("fle")]),
    row("fne", Either(FOrdNotEqual, FUnordNotEqual), Floats, &[To("fgt")]),
    row("flt", Either(FOrdLessThan, FUnordLessThan), Floats, &[To("fle")]),
    row("fle", Either(FOrdLessThanEqual, FUnordLessThanEqual), Floats, &[To("flt")]),
    row("fgt", Either(FOrdGreaterThan, FUnordGreaterThan), Floats, &[To("fge")]),
    row("fge", Either(FOrdGreaterThanEqual, FUnordGreaterThanEqual), Floats, &[To("fgt")]),

    row("construct", Core(CompositeConstruct), PLAIN, &[SWAPPED]),
    row("extract", Core(CompositeExtract), PLAIN, &[NEXT_ELEMENT]),
    row("insert", Core(CompositeInsert), PLAIN, &[NEXT_ELEMENT, Named("dropped", Change::Keep(1))]),
    row("swizzle", Core(VectorShuffle), PLAIN, &[Named("swapped", Change::Swap(2))]),
    row("dynamic-extract", Core(VectorExtractDynamic), PLAIN, &[Named("index-ignored", Change::Operand(1, Zero))]),
    row("dynamic-insert", Core(VectorInsertDynamic), PLAIN, &[Named("index-ignored", Change::Operand(2, Zero))]),

    row("local-index", DynamicIndex(Memory::Local), PLAIN, &[FIRST_ELEMENT]),
    row("workgroup-index", DynamicIndex(Memory::Workgroup), PLAIN, &[FIRST_ELEMENT]),
    row("local-store", Pattern::Store(Memory::Local), Integers, &[REMOVED, VALUE_OFF_BY_ONE]),
    row("workgroup-store", Pattern::Store(Memory::Workgroup), PLAIN, &[REMOVED, VALUE_OFF_BY_ONE]),
    row("storage-store", Pattern::Store(Memory::Storage), PLAIN, &[REMOVED, VALUE_OFF_BY_ONE, PRIVATE]),
    row("address-store", Pattern::Store(Memory::Address), ADDRESSES, &[REMOVED]),
    row("workgroup-load", Pattern::Load(Memory::Workgroup), PLAIN, &[OFF_BY_ONE]),
    row("storage-load", Pattern::Load(Memory::Storage), PLAIN, &[OFF_BY_ONE, PRIVATE]),
    row("address-load", Pattern::Load(Memory::Address), ADDRESSES, &[OFF_BY_ONE]),

    row("atomic-add", Core(AtomicIAdd), Atomics, &[To("atomic-sub"), ONLY_LOAD, SPLIT, RETURNS_NEW]),
    row("atomic-sub", Core(AtomicISub), Atomics, &[To("atomic-add"), ONLY_LOAD, SPLIT, RETURNS_NEW]),
    row("atomic-increment", Core(AtomicIIncrement), Atomics, &[To("atomic-decrement"), ONLY_LOAD, SPLIT, RETURNS_NEW]),
    row("atomic-decrement", Core(AtomicIDecrement), Atomics, &[To("atomic-increment"), ONLY_LOAD, SPLIT, RETURNS_NEW]),
    row("atomic-umin", Core(AtomicUMin), Atomics, &[To("atomic-smin"), ONLY_LOAD, SPLIT, RETURNS_NEW]),
    row("atomic-smin", Core(AtomicSMin), Atomics, &[To("atomic-umin"), ONLY_LOAD, SPLIT, RETURNS_NEW]),
    row("atomic-umax", Core(AtomicUMax), Atomics, &[To("atomic-smax"), ONLY_LOAD, SPLIT, RETURNS_NEW]),
    row("atomic-smax", Core(AtomicSMax), Atomics, &[To("atomic-umax"), ONLY_LOAD, SPLIT, RETURNS_NEW]),
    row("atomic-and", Core(AtomicAnd), Atomics, &[To("atomic-or"), ONLY_LOAD, SPLIT, RETURNS_NEW]),
    row("atomic-or", Core(AtomicOr), Atomics, &[To("atomic-xor"), ONLY_LOAD, SPLIT, RETURNS_NEW]),
    row("atomic-xor", Core(AtomicXor), Atomics, &[To("atomic-or"), ONLY_LOAD, SPLIT, RETURNS_NEW]),
    row("atomic-exchange", Core(AtomicExchange), Atomics, &[To("atomic-or"), ONLY_LOAD, SPLIT, RETURNS_NEW]),
    row("atomic-cas", Core(AtomicCompareExchange), Atomics, &[SWAPPED, ONLY_LOAD, SPLIT, RETURNS_NEW]),
    row("atomic-fadd", Core(AtomicFAddEXT), Plain(&["shaderBufferFloat32AtomicAdd"]), &[ONLY_LOAD, SPLIT]),
    row("atomic-load", Core(AtomicLoad), Atomics, &[OFF_BY_ONE]),
    row("atomic-store", Core(AtomicStore), Atomics, &[REMOVED, VALUE_OFF_BY_ONE]),

    row("subgroup-elect", Core(GroupNonUniformElect), Subgroups("subgroupBasic"), &[NEGATED]),
    row("subgroup-all", Core(GroupNonUniformAll), VOTE, &[To("subgroup-any"), DROPPED]),
    row("subgroup-any", Core(GroupNonUniformAny), VOTE, &[To("subgroup-all")]),
    row("subgroup-all-equal", Core(GroupNonUniformAllEqual), VOTE, &[Named("always-true", Change::Operand(0, Zero))]),
    row("subgroup-ballot", Core(GroupNonUniformBallot), BALLOT, &[Named("negated", Change::Operand(0, Negate))]),
    row("subgroup-ballot-inverse", Core(GroupNonUniformInverseBallot), BALLOT, &[NEGATED]),
    row("subgroup-ballot-extract", Core(GroupNonUniformBallotBitExtract), BALLOT, &[WRONG_LANE]),
    row("subgroup-ballot-count", Core(GroupNonUniformBallotBitCount), BALLOT, &[OFF_BY_ONE]),
    row("subgroup-ballot-lsb", Core(GroupNonUniformBallotFindLSB), BALLOT, &[To("subgroup-ballot-msb")]),
    row("subgroup-ballot-msb", Core(GroupNonUniformBallotFindMSB), BALLOT, &[To("subgroup-ballot-lsb")]),
    row("subgroup-broadcast", Core(GroupNonUniformBroadcast), BALLOT, &[WRONG_LANE]),
    row("subgroup-first", Core(GroupNonUniformBroadcastFirst), BALLOT, &[DROPPED]),
    row("subgroup-shuffle", Core(GroupNonUniformShuffle), SHUFFLE, &[WRONG_LANE, DROPPED]),
    row("subgroup-shuffle-xor", Core(GroupNonUniformShuffleXor), SHUFFLE, &[To("subgroup-shuffle")]),
    row("subgroup-shuffle-up", Core(GroupNonUniformShuffleUp), RELATIVE, &[To("subgroup-shuffle-down")]),
    row("subgroup-shuffle-down", Core(GroupNonUniformShuffleDown), RELATIVE, &[To("subgroup-shuffle-up")]),
    row("subgroup-iadd", Core(GroupNonUniformIAdd), ARITHMETIC, &[To("subgroup-xor")]),
    row("subgroup-imul", Core(GroupNonUniformIMul), ARITHMETIC, &[To("subgroup-iadd")]),
    row("subgroup-umin", Core(GroupNonUniformUMin), ARITHMETIC, &[To("subgroup-smin")]),
    row("subgroup-smin", Core(GroupNonUniformSMin), ARITHMETIC, &[To("subgroup-smax")]),
    row("subgroup-umax", Core(GroupNonUniformUMax), ARITHMETIC, &[To("subgroup-smax")]),
    row("subgroup-smax", Core(GroupNonUniformSMax), ARITHMETIC, &[To("subgroup-umax")]),
    row("subgroup-and", Core(GroupNonUniformBitwiseAnd), ARITHMETIC, &[To("subgroup-or")]),
    row("subgroup-or", Core(GroupNonUniformBitwiseOr), ARITHMETIC, &[To("subgroup-xor")]),
    row("subgroup-xor", Core(GroupNonUniformBitwiseXor), ARITHMETIC, &[To("subgroup-or")]),
    row("subgroup-fadd", Core(GroupNonUniformFAdd), ARITHMETIC, &[To("subgroup-fmax")]),
    row("subgroup-fmin", Core(GroupNonUniformFMin), ARITHMETIC, &[To("subgroup-fmax")]),
    row("subgroup-fmax", Core(GroupNonUniformFMax), ARITHMETIC, &[To("subgroup-fmin")]),
    row("subgroup-reduce", Scan(GroupOperation::Reduce), ARITHMETIC, &[To("subgroup-inclusive"), DROPPED]),
    row("subgroup-inclusive", Scan(GroupOperation::InclusiveScan), ARITHMETIC, &[To("subgroup-exclusive")]),
    row("subgroup-exclusive", Scan(GroupOperation::ExclusiveScan), ARITHMETIC, &[To("subgroup-inclusive")]),

    row("barrier", Barrier(Scope::Workgroup), PLAIN, &[
        REMOVED, Named("no-wait", Change::NoWait), Named("to-subgroup", Change::SubgroupWait),
        RELAXED, NO_WORKGROUP, NO_STORAGE, SUBGROUP_SCOPE,
    ]),
    row("subgroup-barrier", Barrier(Scope::Subgroup), Subgroups("subgroupBasic"), &[REMOVED]),
    row("fence", Core(MemoryBarrier), PLAIN, &[
        REMOVED, NO_ACQUIRE, NO_RELEASE, NO_STORAGE, NO_AVAILABILITY, NO_VISIBILITY, WORKGROUP_SCOPE,
    ]),
    row("atomic", Pattern::Atomic, PLAIN, &[RELAXED, NO_ACQUIRE, NO_RELEASE, WORKGROUP_SCOPE, SUBGROUP_SCOPE]),
];

pub(crate) fn find(name: &str) -> Option<usize> {
    OPERATIONS
        .iter()
        .position(|operation| operation.name == name)
}
