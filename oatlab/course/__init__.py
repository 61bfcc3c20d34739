"""Assignments: their masters, the checks that students run, handouts and grading.

Nothing is imported here, so that a student's check loads neither torch nor the grader.
"""
