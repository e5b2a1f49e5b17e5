"""The nine classes of the paper's Table 2, by the xR-EgoPose animations in each."""

_ANIMATIONS = {
    "Gaming": """
        Baseball_Umpire Boxing Charge Dribble Golf_Putt_Failure Golf_Putt_Failure__1_
        Golf_Putt_Victory Golf_Putt_Victory__1_ Revealing_Dice Shooting_Gun""",
    "Gesticulating": """
        Angry_Gesture Arm_Gesture Counting__1_ Crazy_Gesture Fist_Pump Hand_Raising
        Happy_Hand_Gesture Opening_A_Lid Pointing Standing_Arguing Taking_Punch Taunt_Gesture
        Two_Hand_Spell_Casting Waving_Gesture""",
    "Greeting": """
        Hands_Forward_Gesture Quick_Formal_Bow Shake_Fist Shaking_Hands_2 Standing_Greeting""",
    "Lower stretching": """
        Sitting_Disapproval Sitting_Thumbs_Up lower_stretching""",
    "Patting": """
        Patting Petting Petting_Animal""",
    "Reacting": """
        Angry_Point Beckoning Clapping Dismissing_Gesture Loser Pain_Gesture Pointing_Gesture
        Rallying Rejected Rifle_Punch Strong_Gesture Surprised Terrified""",
    "Talking": """
        Agreeing Happy Insult No Plotting Reaching_Out Standing_Arguing__1_ Talking""",
    "Upper stretching": """
        Counting Standing_1H_Magic_Attack_01 Standing_2H_Cast_Spell_01 Standing_Thumbs_Up
        Thinking Tpose_Take_001 upper_stretching""",
    "Walking": """
        Weight_Shift_Gesture anim_Clip1 walking""",
}
ACTIONS = tuple(_ANIMATIONS)
_CLASS_OF = {name: action for action, names in _ANIMATIONS.items() for name in names.split()}


def get_action_class(animation: str) -> str:
    """Return "" for an unknown animation, which then counts only under All."""
    return _CLASS_OF.get(animation.split("_mixamo_com")[0], "")
